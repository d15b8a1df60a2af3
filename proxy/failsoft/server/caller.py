"""Whoever sent a request: what it sent, the way to answer it, and the news that it has left.

Doors use this in place of FastAPI, whose routing every call would pay for. Where ASGI itself is dear, it reaches past
it to uvicorn's record of the request: a whole reply is one write, and no task waits to hear of a hang-up. That is a
tenth of a call's CPU. So uvicorn has an upper bound, and tests on real sockets hold it to what is assumed here.
"""

import asyncio
from collections.abc import Iterable, Sequence
from typing import Any

from starlette.types import Message, Receive, Scope, Send
from uvicorn.protocols.http.httptools_impl import STATUS_LINE, RequestResponseCycle

from failsoft.headers import CONTROLS, end_to_end
from failsoft.model import Headers
from failsoft.server.connection import Connection
from failsoft.server.rejection import Rejection
from failsoft.timing import Clock, Countdown

Lines = Iterable[tuple[str, str]]

UPLOAD_TIMEOUT = 30.0
_CLOCK = Clock()


class Gone(Exception):
    """The caller has left."""


class Caller:
    """If it leaves while a `with caller:` block runs, the block is cancelled and raises `Gone`."""

    __slots__ = ("_connection", "_cycle", "_interrupted", "_response", "_task", "begun", "receive", "scope", "send")

    def __init__(self, scope: Scope, receive: Receive, send: Send) -> None:
        self.scope, self.receive, self.send = scope, receive, send
        self._cycle: RequestResponseCycle = send.__self__  # type: ignore[attr-defined]
        self._connection: Connection = scope["state"]["connection"]
        self._task: asyncio.Task[Any] | None = None
        self._response: tuple[int, Sequence[tuple[str, str]], bytes] | None = None
        self._interrupted = self.begun = False

    def headers(self) -> dict[str, str]:
        """aiohttp would silently drop bytes that aren't UTF-8, and so might turn one user's name into another's."""
        try:
            return end_to_end(self.scope["headers"], "strict")
        except UnicodeDecodeError as error:
            name = next(name for name, value in self.scope["headers"] if value == error.object)
            raise Rejection(400, f"The header {name.decode('latin-1')} must be ASCII or UTF-8.") from None

    async def body(self, headers: Headers, limit: int) -> bytes:
        """Refuses one over `limit` before reading it if its length is declared, and else as soon as it is over."""
        cycle = self._cycle
        if not cycle.more_body and len(cycle.body) <= limit:  # all here already: what `receive` would do, and no timer
            cycle.flow.resume_reading()
            cycle.message_event.clear()
            body, cycle.body = bytes(cycle.body), bytearray()
            return body
        _check_size(int(headers.get("content-length", 0)), limit)
        chunks: list[bytes] = []
        size, more = 0, True
        while more:
            message = await self._soon()
            if message["type"] == "http.disconnect":
                raise Gone
            chunks.append(message["body"])
            size, more = size + len(chunks[-1]), message["more_body"]
            _check_size(size, limit)
        return b"".join(chunks)

    async def _soon(self) -> Message:
        try:
            with Countdown(_CLOCK, UPLOAD_TIMEOUT):
                return await self.receive()
        except TimeoutError:
            raise Rejection(408, f"The request's body stalled for {UPLOAD_TIMEOUT:g} seconds.") from None

    def respond(self, status: int, headers: Lines, body: bytes) -> None:
        """Settles the whole response, for `finish` to send. `headers` have no length."""
        lines = [*headers] if status in (204, 304) else [*headers, ("content-length", str(len(body)))]
        self._response = status, lines, body

    async def finish(self) -> None:
        """Sends what `respond` was given, on the loop's next round.

        A write to a socket leaves the processor's caches cold for the Python that follows it. So the calls of one
        round all do their work first, and then all write: under load, that takes a tenth off each.
        """
        cycle = self._cycle
        if self._response:
            status, lines, body = self._response
            if cycle.keep_alive and self.scope["method"] != "HEAD":
                head = _head(status, cycle.default_headers, lines)
                await asyncio.sleep(0)
                if cycle.keep_alive and not (self._connection.lost or cycle.flow.write_paused):
                    cycle.transport.writelines((head, body) if body else (head,))
                    cycle.response_started = cycle.response_complete = True
                    cycle.on_response()
                    return
            await self.begin(status, lines)
            await self.write(body)
        cycle.disconnected |= self._connection.lost  # uvicorn tells only the last of several requests in line

    async def begin(self, status: int, headers: Lines) -> None:
        """The head of a response whose body is to be written piece by piece."""
        self.begun = True
        lines = [(name.encode(), value.encode("utf-8", "surrogateescape")) for name, value in headers]
        await self._send({"type": "http.response.start", "status": status, "headers": lines})

    async def write(self, piece: bytes = b"", *, more: bool = False) -> None:
        """A response that never gets its last piece is aborted, so that the caller knows it for cut."""
        await self._send({"type": "http.response.body", "body": piece, "more_body": more})

    async def _send(self, message: Message) -> None:
        if not self._connection.lost:
            await self.send(message)

    def __enter__(self) -> None:
        connection = self._connection
        self._task, connection.watcher = asyncio.current_task(connection.loop), self._interrupt
        if connection.lost:
            connection.loop.call_soon(self._interrupt)

    def _interrupt(self) -> None:
        if self._task:
            self._interrupted = self._task.cancel()

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        task, self._task, self._connection.watcher = self._task, None, None
        if self._interrupted and task and task.uncancel() == 0 and kind is asyncio.CancelledError:
            raise Gone from None


def _head(status: int, servers: Iterable[tuple[bytes, bytes]], lines: Sequence[tuple[str, str]]) -> bytes:
    own = "\r\n".join(map(": ".join, lines)).encode("utf-8", "surrogateescape")
    if len(own) - len(own.translate(None, CONTROLS)) > 2 * max(len(lines) - 1, 0):
        raise ValueError("a header holds a control character")
    return STATUS_LINE[status] + b"\r\n".join(filter(None, [*map(b": ".join, servers), own, b"\r\n"]))


def _check_size(size: int, limit: int) -> None:
    if size > limit:
        raise Rejection(413, f"The request's body is over the limit of {limit:d} bytes.")
