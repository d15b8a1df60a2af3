"""Faults on request, with `--allow-faults`."""

from dataclasses import asdict
from typing import Annotated

from fastapi import APIRouter
from pydantic import Field, field_validator

from failsoft.model import Reason
from failsoft.server.api.shapes import Id, Shape
from failsoft.server.asgi import Rejection
from failsoft.server.services import Services
from failsoft.upstream.faults import INJECTABLE, Fault, Faults


class FaultShape(Shape):
    tool: str
    reason: Annotated[Reason, Field(json_schema_extra={"enum": [*sorted(INJECTABLE)]})]
    turn: Id | None = None
    """Only the calls of this turn."""
    operation: Annotated[str, Field(max_length=128)] | None = None
    """Only this tool of an MCP server."""
    times: Annotated[int, Field(ge=1, strict=True)] | None = None
    """How many attempts it spoils. Without a number, all."""
    skip: Annotated[int, Field(ge=0, strict=True)] = 0
    """How many calls go through first."""

    @field_validator("reason")
    @classmethod
    def _injectable(cls, reason: Reason) -> Reason:
        if reason not in INJECTABLE:
            raise ValueError(f"no reply causes {reason}: use one of {', '.join(sorted(INJECTABLE))}")
        return reason


class ActiveFault(FaultShape):
    hits: int
    """How many attempts it has spoiled."""


def router(services: Services) -> APIRouter:
    routes = APIRouter(prefix="/v1/faults", tags=["faults"], responses={403: {"description": "Faults are off."}})

    def faults() -> Faults:
        if services.pipeline.faults is None:
            raise Rejection(403, "Faults are off. Start the sidecar with --allow-faults.")
        return services.pipeline.faults

    @routes.post("", responses={404: {"description": "No contract has this tool."}})
    async def add_fault(fault: FaultShape) -> ActiveFault:
        """Breaks a tool, in place of any fault on the same calls."""
        allowed = faults()
        services.route(fault.tool)
        allowed.add(added := Fault(**fault.model_dump()))
        return ActiveFault(**asdict(added))

    @routes.get("")
    async def list_faults() -> list[ActiveFault]:
        return [ActiveFault(**asdict(fault)) for fault in faults().active]

    @routes.delete("", status_code=204)
    async def clear_faults(tool: str | None = None) -> None:
        """Mends one tool, or all."""
        faults().clear(tool)

    return routes
