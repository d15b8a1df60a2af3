"""Two things that the doors need of a connection, and that uvicorn does not give."""

import asyncio

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

LARGEST_HEAD = 256 << 10


class Connection(HttpToolsProtocol):
    """Bounds a request's head, and tells each request, by `scope["state"]["closed"]`, when its caller leaves.

    ASGI's own way to learn that is a second task for each call, waiting on `receive`: a tenth of what a call costs.
    """

    _held = 0
    """Bytes since the parser last let go of any. It keeps a head, or a trailer, until the end of it."""

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self.app_state = {"closed": self.loop.create_future()}

    def data_received(self, data: bytes) -> None:
        self._held += len(data)
        super().data_received(data)
        if self._held > LARGEST_HEAD and not self.transport.is_closing():
            self.transport.write(b"HTTP/1.1 431 Request Header Fields Too Large\r\ncontent-length: 0\r\n\r\n")
            self.transport.close()

    def on_body(self, body: bytes) -> None:
        self._held = 0
        super().on_body(body)

    def on_message_complete(self) -> None:
        self._held = 0
        super().on_message_complete()
        if not self.pipeline:  # a large body pauses reading, and a paused socket does not show that it has closed
            self.flow.resume_reading()

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        self.app_state["closed"].set_result(None)
