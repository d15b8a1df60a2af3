"""Server-sent events (the HTML standard, section 9.2.6), read as they arrive and never held past a limit."""

from failsoft.upstream.wire import Oversized

_LINE_COST = 64
"""Roughly what it takes to hold a line apart from its bytes, so that a flood of short ones meets the limit soon."""


class Events:
    """One stream, across the connections that resume it."""

    def __init__(self, limit: int) -> None:
        self.last_id: str | None = None
        self.retry = 1.0
        """How long the server wants us to wait before we resume."""
        self._limit = limit
        self.reconnect()

    def reconnect(self) -> None:
        """Drops the event that was under way."""
        self._line: list[bytes] = []
        self._data: list[bytes] = []
        self._id, self._is_message, self._size, self._after_cr = self.last_id, True, 0, False

    def feed(self, chunk: bytes) -> list[bytes]:
        """The data of each message that `chunk` completes. Raises `Oversized`."""
        whole = []
        rest = chunk.removeprefix(b"\n") if self._after_cr else chunk
        self._after_cr = chunk.endswith(b"\r")
        for piece in rest.splitlines(keepends=True):
            self._size += len(piece)
            if self._size > self._limit:
                raise Oversized
            self._line.append(piece)
            if piece[-1] in b"\r\n":
                line, self._line = b"".join(self._line).rstrip(b"\r\n"), []
                if line:
                    self._size += _LINE_COST
                    self._field(line)
                elif data := self._dispatch():
                    whole.append(data)
        return whole

    def _field(self, line: bytes) -> None:
        name, _, value = line.partition(b":")
        value = value.removeprefix(b" ")
        if name == b"data":
            self._data.append(value)
        elif name == b"event":
            self._is_message = value in (b"", b"message")
        elif name == b"id" and (text := value.decode(errors="replace")).isprintable():
            self._id = text or None
        elif name == b"retry" and value.isdigit():
            self.retry = int(value[:9]) / 1000

    def _dispatch(self) -> bytes:
        data = b"\n".join(self._data) if self._is_message else b""
        self.last_id, self._data, self._is_message, self._size = self._id, [], True, 0
        return data.strip()
