"""An ASGI app on a socket, for as long as a block runs."""

import asyncio
import logging
import socket
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager

import uvicorn
from starlette.types import ASGIApp

from failsoft.app.settings import Address, SettingsError
from failsoft.server.connection import Connection

_KEEP_ALIVE = 75
"""Longer than clients keep an idle connection, so that it is never the sidecar that closes one under a write."""

# Leaving a response unfinished is how ASGI aborts a connection. The call's own log line says why.
logging.getLogger("uvicorn.error").addFilter(lambda line: "without completing response" not in str(line.msg))


class _Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """Signals are for whoever runs the listeners to handle: there may be several."""
        yield


@asynccontextmanager
async def listening(app: ASGIApp, address: Address, *, drain: float = 1) -> AsyncIterator[Address]:
    """Gives the bound address (port 0 picks a free one). At the end, requests under way get `drain` seconds."""
    family = socket.AF_INET6 if ":" in address.host else socket.AF_INET
    try:
        sock = socket.create_server(address, family=family, backlog=2048)
    except OSError as error:
        raise SettingsError(f"can't listen on {address}: {str(error.strerror).partition(' (')[0]}") from None
    sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    config = uvicorn.Config(
        app,
        interface="asgi3",
        http=Connection,
        lifespan="off",
        ws="none",
        log_config=None,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        timeout_keep_alive=_KEEP_ALIVE,
        timeout_graceful_shutdown=round(drain),
    )
    server = _Server(config)
    serving = asyncio.create_task(server.serve([sock]))
    try:
        yield address._replace(port=sock.getsockname()[1])
    finally:
        while not (server.started or serving.done()):  # one stopped before it starts would leave its socket open
            await asyncio.sleep(0)
        server.should_exit = True
        await serving
