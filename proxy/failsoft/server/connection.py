"""What the doors need of a connection, and uvicorn does not give: limits, word of its end, and every body."""

import asyncio
from collections.abc import Callable

from httptools import HttpParserError, HttpParserUpgrade, HttpRequestParser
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
        self.lost = True
        if self.watcher:
            self.watcher()
        self.pipeline.clear()
        self.app_state, self.scope, self.cycle = {}, None, None  # type: ignore[assignment]  # each points back here

    def data_received(self, data: bytes) -> None:
        self._held += len(data)
        while data:
            data = self._parse(data)
        if self._held > LARGEST_HEAD and not self.transport.is_closing():
            self.transport.write(b"HTTP/1.1 431 Request Header Fields Too Large\r\ncontent-length: 0\r\n\r\n")
            self.transport.close()

    def _parse(self, data: bytes) -> bytes:
        """Gives what is to be parsed afresh: a request that offers another protocol, without that offer.

        Java's client makes one by default, and the parser would skip its body.
        """
        try:
            self.parser.feed_data(data)
            return b""
        except HttpParserUpgrade as offer:
            if (method := self.parser.get_method()) != b"CONNECT":
                start = b"%b %b HTTP/%b\r\n" % (method, self.url, self.parser.get_http_version().encode())
                lines = [b"%b: %b\r\n" % line for line in self.headers if line[0] != b"upgrade"]
                self.parser = HttpRequestParser(self)
                return b"".join([start, *lines, b"\r\n", data[offer.args[0] :]])
        except HttpParserError:
            pass
        self.send_400_response("Invalid HTTP request received.")
        return b""

    def _should_upgrade(self) -> bool:
        """Makes uvicorn leave a request with such an offer alone."""
        return True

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
