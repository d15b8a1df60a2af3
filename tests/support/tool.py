"""A tool on a real socket that does as its script says, down to the byte, and remembers what it was sent."""

import asyncio
import json as jsonlib
from contextlib import suppress
from dataclasses import dataclass

import h11


@dataclass
class Seen:
    method: str
    target: str
    headers: dict
    body: bytes

    @property
    def json(self):
        return jsonlib.loads(self.body)


def reply(json=None, status=200, headers=(), body=None, after=0):
    """A step that answers, `after` so many seconds. `headers` is a mapping or a list of pairs."""
    lines = list(dict(headers).items() if isinstance(headers, dict) else headers)
    if body is None:
        body = b"" if json is None else jsonlib.dumps(json).encode()
    if json is not None and "content-type" not in dict(lines):
        lines.append(("content-type", "application/json"))

    async def step(seen, writer):
        await asyncio.sleep(after)
        writer.write(head(status, [*lines, ("content-length", len(body))]) + (b"" if seen.method == "HEAD" else body))

    return step


def head(status, lines):
    return "".join([f"HTTP/1.1 {status} X\r\n", *(f"{name}: {value}\r\n" for name, value in lines), "\r\n"]).encode()


def raw(data):
    """A step that writes these bytes and closes the connection."""

    async def step(seen, writer):
        writer.write(data)
        writer.close()

    return step


async def hang(seen, writer):
    await asyncio.Future()


drop = raw(b"")


class Tool:
    """Each request takes the next step of the script; the last one repeats. A step is `async (seen, writer)`."""

    def __init__(self, *script, tls=None):
        self.seen, self.port, self._tls = [], 0, tls
        self._server, self._handlers = None, set()
        self.script(*script or [reply({"qty": 7})])

    def script(self, *steps):
        self._steps = list(steps)

    @property
    def url(self):
        return f"{'https' if self._tls else 'http'}://localhost:{self.port}"

    @property
    def connections(self):
        return len(self._handlers)

    async def start(self):
        """Also after `stop`, on the same port."""
        self._server = await asyncio.start_server(self._serve, "127.0.0.1", self.port, ssl=self._tls, backlog=2048)
        self.port = self._server.sockets[0].getsockname()[1]
        return self

    async def stop(self):
        self._server.close()
        for handler in self._handlers:
            handler.cancel()
        await asyncio.gather(*self._handlers, return_exceptions=True)
        await asyncio.sleep(0.01)  # lets the peer see its connections close

    async def _serve(self, reader, writer):
        self._handlers.add(asyncio.current_task())
        running = None
        try:
            with suppress(OSError, asyncio.CancelledError, h11.RemoteProtocolError):
                while seen := await self._read(reader):
                    self.seen.append(seen)
                    step = self._steps.pop(0) if len(self._steps) > 1 else self._steps[0]
                    running = asyncio.create_task(step(seen, writer))  # reading goes on, to notice a peer that leaves
        finally:
            self._handlers.discard(asyncio.current_task())
            if running:
                running.cancel()
            writer.transport.abort()

    @staticmethod
    async def _read(reader):
        parser, request, body = h11.Connection(h11.SERVER), None, b""
        while not isinstance(event := parser.next_event(), h11.EndOfMessage):
            if event is h11.NEED_DATA:
                if not (data := await reader.read(1 << 16)):
                    return None
                parser.receive_data(data)
            elif isinstance(event, h11.Request):
                request = event
            else:
                body += event.data
        headers = {name.decode(): value.decode(errors="surrogateescape") for name, value in request.headers}
        return Seen(request.method.decode(), request.target.decode(), headers, body)
