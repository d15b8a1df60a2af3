"""The MCP door."""

from starlette.types import Receive, Scope, Send

from failsoft.server.asgi import Rejection
from failsoft.server.services import Services


class McpDoor:
    def __init__(self, services: Services) -> None:
        self._services = services

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        raise Rejection(404, "No MCP server is here.")
