"""The doors, and which request goes to which."""

from fastapi import FastAPI
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from failsoft.server import api, asgi, console, ops
from failsoft.server.guard import Guard, is_loopback
from failsoft.server.mcp import McpDoor
from failsoft.server.services import Services
from failsoft.server.tools import ToolsDoor

__all__ = ["Guard", "Services", "is_loopback", "main_app", "ops_app"]

_OPEN = frozenset({"/healthz", "/readyz", "/docs", "/openapi.json"})
_API_BODY_LIMIT = 10 << 20


def main_app(services: Services) -> ASGIApp:
    tools, mcp = ToolsDoor(services), McpDoor(services)
    pages, rest = _bounded(console.build(services)), _bounded(api.build(services), as_json=True)

    async def app(scope: Scope, receive: Receive, send: Send) -> None:
        path: str = scope["path"]
        try:
            if path in ("/", "/console") or path.startswith("/console/"):
                return await pages(scope, receive, send)
            if path not in _OPEN:
                services.guard.check(scope)
            door = tools if path.startswith("/tools/") else mcp if path.startswith("/mcp/") else rest
            return await door(scope, receive, send)
        except asgi.Rejection as no:
            return await asgi.respond(send, no.status, no.headers.items(), no.body)
        except asgi.Gone:
            return None

    return app


def ops_app(services: Services) -> ASGIApp:
    app = FastAPI(openapi_url=None)
    app.include_router(ops.router(services))
    return app


def _bounded(inner: ASGIApp, *, as_json: bool = False) -> ASGIApp:
    """Reads the body first, within a limit. `as_json` takes it for JSON whatever it is called, as `curl -d` needs."""

    async def app(scope: Scope, receive: Receive, send: Send) -> None:
        body = await asgi.read_body(asgi.request_headers(scope), receive, _API_BODY_LIMIT)
        unread: list[Message] = [{"type": "http.request", "body": body}]
        if as_json:
            others = [line for line in scope["headers"] if line[0] != b"content-type"]
            scope = {**scope, "headers": [*others, (b"content-type", b"application/json")]}

        async def replay() -> Message:
            return unread.pop() if unread else await receive()

        await inner(scope, replay, send)

    return app
