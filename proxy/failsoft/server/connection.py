"""What the doors need of a connection, and uvicorn does not give: bounds on a request's head, and word of its end."""

import asyncio
from collections.abc import Callable

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

LARGEST_HEAD = 256 << 10


class Connection(HttpToolsProtocol):
    """Each request finds it in `scope["state"]["connection"]`."""

    lost = False
    watcher: Callable[[], None] | None = None
    """Is called when the connection is lost."""
    _held = 0
    """Bytes since the parser last let go of any. It keeps a head, or a trailer, until the end of it."""

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self.app_state = {"connection": self}
        self._idle_since = self.loop.time()
        self._close_if_idle()

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        self._alarm.cancel()
        self.lost, self.app_state = True, {}  # which leaves no cycle for the collector
        if self.watcher:
            self.watcher()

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
        if self.flow.read_paused and not self.pipeline:  # by a large body. Paused, it would not show that it has closed
            self.flow.resume_reading()

    def on_response_complete(self) -> None:
        self._idle_since = self.loop.time()
        if self.pipeline:
            super().on_response_complete()
        else:
            self.flow.resume_reading()

    def _close_if_idle(self) -> None:
        """In place of uvicorn's timer, which each call would pay for, and which lets a head take for ever to come."""
        busy = self.cycle and not self.cycle.response_complete
        left = self.timeout_keep_alive - (0 if busy else self.loop.time() - self._idle_since)
        if left > 0:
            self._alarm = self.loop.call_later(left, self._close_if_idle)
        else:
            self.transport.close()
