"""What the doors share."""

import asyncio
import logging
from dataclasses import dataclass, field
from difflib import get_close_matches

from failsoft.pipeline import Pipeline
from failsoft.route import Route
from failsoft.server.guard import Guard
from failsoft.server.rejection import Rejection
from failsoft.telemetry.metrics import Metrics

log = logging.getLogger(__name__)

_DOORS = {"http": "tools", "mcp": "mcp"}


@dataclass(frozen=True, eq=False)
class Services:
    pipeline: Pipeline
    metrics: Metrics
    guard: Guard
    draining: asyncio.Event = field(default_factory=asyncio.Event)
    """Set when the sidecar has been told to stop. Streams that have no end of their own should end then."""

    def route(self, tool: str) -> Route:
        """The route of a tool, or a 404 that says where to look."""
        if route := self.pipeline.routes.get(tool):
            return route
        near = get_close_matches(tool[:128], self.pipeline.routes, 1)
        hint = f" Did you mean {near[0]}?" if near else " GET /v1/tools lists those that have one."
        raise Rejection(404, f"No contract has this tool.{hint}", tool[:128])

    def called(self, tool: str, protocol: str) -> Route:
        """The same for a call at a door. A miss is counted: a contract that was not deployed degrades no turn."""
        try:
            route = self.route(tool)
            if (spoken := route.tool.contract.protocol) != protocol:
                raise Rejection(404, f"This tool speaks {spoken}: it is at /{_DOORS[spoken]}/{tool}.", tool)
        except Rejection:
            self.metrics.unknown_tools += 1
            log.warning("a call named the %s tool %r, which has no contract", protocol, tool[:128])
            raise
        return route
