"""Contracts: their shape, how they are loaded, and the tables that they fold into."""

from failsoft.contract.models import Agent, Contract
from failsoft.contract.rows import Row
from failsoft.contract.terms import Catalog, Terms, Tool

__all__ = ["Agent", "Catalog", "Contract", "Row", "Terms", "Tool"]
