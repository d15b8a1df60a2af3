"""Checkpoints, rollback and inspection."""

from fastapi import APIRouter

from failsoft.server.services import Services


def router(services: Services) -> APIRouter:
    return APIRouter(prefix="/v1", tags=["context"])
