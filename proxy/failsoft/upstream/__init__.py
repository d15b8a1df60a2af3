"""The only code that talks to tools."""

from failsoft.contract import Contract
from failsoft.flight import Upstream
from failsoft.upstream.http import HttpUpstream
from failsoft.upstream.mcp import McpUpstream
from failsoft.upstream.wire import Wire

__all__ = ["Wire", "connect"]


def connect(contract: Contract, wire: Wire) -> Upstream:
    """The upstream for a contract. Nothing is sent or started until it is needed."""
    return (McpUpstream if contract.protocol == "mcp" else HttpUpstream)(contract, wire)
