"""One HTTP request on a pooled connection, with nothing done behind the pipeline's back.

aiohttp does the work: names, TLS, proxies, the pool, writing and parsing. But its `ClientSession` is left out. That
layer resends idempotent methods when a connection drops, keeps cookies, re-encodes URLs, adds headers, can't tell if
a request has left, and is a fifth of a call's CPU. The layer below is not all documented, so aiohttp is pinned to a
minor version, and tests on real sockets hold it to what is assumed here.
"""

import asyncio
import ssl
import urllib.request
from collections.abc import Mapping
from functools import cached_property, lru_cache
from typing import Any
from weakref import WeakKeyDictionary

import aiohttp
from aiohttp.client_reqrep import ConnectionKey
from aiohttp.connector import Connection
from aiohttp.http import HttpProcessingError, RawResponseMessage
from aiohttp.http_writer import _serialize_headers
from yarl import URL

from failsoft.flight import Exchange
from failsoft.headers import media_type
from failsoft.model import Headers, value

KEEP_ALIVE = 1.5
"""Idle connections must expire before the tool's do (2 s in gunicorn, 5 s in uvicorn and Node): a write that meets a
closing connection can only end as unknown."""

_NO_TIMEOUT = aiohttp.ClientTimeout()
_WITH_CONTENT = frozenset({"POST", "PUT", "PATCH"})


class NotHttp(Exception):
    pass


class Response:
    """A reply that has begun. Its connection goes back to the pool when the last byte arrives, or is `close`d."""

    __slots__ = ("_connection", "closed", "content", "headers", "raw_headers", "status")

    def __init__(self, head: RawResponseMessage, content: aiohttp.StreamReader, connection: Connection) -> None:
        self.status, self.raw_headers, self.content = head.code, head.raw_headers, content
        self.headers: Mapping[str, str] = head.headers
        self._connection, self.closed = connection, False
        content.on_eof(self._release)

    @property
    def ok(self) -> bool:
        return self.status < 400

    @property
    def is_event_stream(self) -> bool:
        return self.status == 200 and media_type(self.headers) == "text/event-stream"

    def close(self) -> None:
        if not self.closed:
            self.closed = True
            _drop(self._connection)
            self.content.set_exception(aiohttp.ClientConnectionError())

    def _release(self) -> None:
        self.closed = True
        if (transport := self._connection.transport) and transport.get_write_buffer_size():
            _drop(self._connection)  # the tool answered without reading all of the request
        self._connection.release()


class _Way(aiohttp.ClientRequest):
    """A request that is never sent. It tells the connector where to go, and how."""

    @cached_property
    def connection_key(self) -> ConnectionKey:
        return super().connection_key


@value
class _Origin:
    request: _Way
    headers: Headers
    prefix: str
    """A proxy that reads the request needs the whole URL in it (RFC 9112, section 3.2.2)."""


class Pool:
    """One for the process. It is made, used and closed on the event loop."""

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._connector = aiohttp.TCPConnector(limit=0, keepalive_timeout=KEEP_ALIVE)
        self._parsing = WeakKeyDictionary[object, bool]()
        self._origin = lru_cache(4096)(self._find_origin)

    async def request(
        self,
        method: str,
        url: URL,
        headers: Headers,
        body: bytes,
        *,
        target: str | None = None,
        tls: ssl.SSLContext | None = None,
        exchange: Exchange | None = None,
    ) -> Response:
        """Sends it once. Header names are in lower case. `target` stands in for the URL's path and query."""
        origin = self._origin(url.scheme, url.raw_authority, tls)
        lines: Any = {**origin.headers, **headers}
        if body or method in _WITH_CONTENT or "content-length" in lines:
            lines["content-length"] = str(len(body))
        connection = await self._connector.connect(origin.request, [], _NO_TIMEOUT)
        while (idle := connection.protocol) and idle.should_close and idle in self._parsing:
            connection.close()  # the tool has spoken unasked on it, and that must not pass for this caller's reply
            connection = await self._connector.connect(origin.request, [], _NO_TIMEOUT)
        try:
            protocol = connection.protocol
            assert protocol is not None
            bodiless = method == "HEAD"
            if self._parsing.get(protocol) is not bodiless:  # a connection keeps its parser from reply to reply
                self._parsing[protocol] = bodiless
                protocol.set_response_params(
                    skip_payload=bodiless,
                    read_until_eof=True,
                    auto_decompress=False,  # aiohttp takes a gzip stream that was cut short for a whole one
                    max_field_size=65536,
                )
            start = _serialize_headers(f"{method} {origin.prefix}{target or url.raw_path_qs} HTTP/1.1", lines)
            self._loop.call_soon(_write, connection, (start, body) if body else (start,), exchange)
            head, content = await protocol.read()
            while 100 <= head.code < 200 and head.code != 101:
                head, content = await protocol.read()
        except BaseException as error:
            _drop(connection)
            if isinstance(error, HttpProcessingError):
                raise NotHttp from error
            raise
        return Response(head, content, connection)

    async def close(self) -> None:
        await self._connector.close()

    def _find_origin(self, scheme: str, authority: str, tls: ssl.SSLContext | None) -> _Origin:
        url = URL.build(scheme=scheme, authority=authority, encoded=True)
        proxy = _proxy(url)
        request = _Way("GET", url, loop=self._loop, ssl=tls or True, proxy=proxy)
        headers = {name: request.headers[name] for name in ("host", "authorization") if name in request.headers}
        if proxy is None or scheme == "https":
            return _Origin(request, headers, "")
        if proxy.user:
            headers["proxy-authorization"] = aiohttp.encode_basic_auth(proxy.user, proxy.password or "")
        return _Origin(request, headers, str(url.origin()))


def _write(connection: Connection, pieces: tuple[bytes, ...], exchange: Exchange | None) -> None:
    """On the loop's next round, with the other calls' writes: Python runs faster when no system call comes between.

    Nobody waits for it to drain, since a tool may answer before it has read it all.
    """
    if (transport := connection.transport) and not transport.is_closing():
        if exchange:
            exchange.left = True
        transport.writelines(pieces)


def _proxy(url: URL) -> URL | None:
    """From `HTTP_PROXY`, `HTTPS_PROXY` and `NO_PROXY`."""
    proxy = urllib.request.getproxies_environment().get(url.scheme)
    if proxy is None or urllib.request.proxy_bypass(f"{url.host}:{url.port}"):
        return None
    return URL(proxy if "://" in proxy else f"http://{proxy}")


def _drop(connection: Connection) -> None:
    """An orderly close would first send the rest of the request, to a tool that may never read it."""
    if (transport := connection.transport) and transport.get_write_buffer_size():
        transport.abort()
    connection.close()
