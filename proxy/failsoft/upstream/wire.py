"""HTTP at the level of one request: a pool of connections that does nothing behind the pipeline's back.

aiohttp carries the calls because it costs a fraction of the CPU that httpx does (docs/performance.md). Left alone it
would resend idempotent methods when a connection drops, share cookies between callers, re-encode URLs and add headers.
All of that is turned off here, and its errors are translated in one table.
"""

import asyncio
import gzip
import io
import ssl
import urllib.request
import zlib
from collections.abc import AsyncIterator
from contextvars import ContextVar
from typing import Any

import aiohttp
from aiohttp.connector import Connection
from yarl import URL

from failsoft.contract.models import Tls
from failsoft.flight import Exchange
from failsoft.headers import end_to_end
from failsoft.model import Cut, Headers, Reason, Verdict

KEEP_ALIVE = 1.5
"""Idle connections must expire before the tool's do (2 s in gunicorn, 5 s in uvicorn and Node): a write that meets a
closing connection can only end as unknown."""

_exchange: ContextVar[Exchange | None] = ContextVar("exchange", default=None)


class Oversized(Exception):
    pass


class Undecodable(Exception):
    pass


_FAILURES: tuple[tuple[type[Exception], Reason, str | None], ...] = (
    (Oversized, Reason.OVERSIZED, None),
    (Undecodable, Reason.MALFORMED, "Its compression was broken or unknown."),
    (aiohttp.ClientConnectorDNSError, Reason.UNAVAILABLE, "Its name could not be resolved."),
    (aiohttp.ClientSSLError, Reason.UNAVAILABLE, "The TLS handshake failed."),
    (aiohttp.ClientHttpProxyError, Reason.UNAVAILABLE, "The proxy refused the connection."),
    (aiohttp.ClientConnectorError, Reason.UNAVAILABLE, None),
    (aiohttp.ClientResponseError, Reason.MALFORMED, "It was not valid HTTP."),
    (aiohttp.ClientError, Reason.INTERRUPTED, None),
    (aiohttp.http.HttpProcessingError, Reason.INTERRUPTED, None),
    (OSError, Reason.INTERRUPTED, None),
)
ERRORS = tuple(kind for kind, _, _ in _FAILURES)


def failure(error: Exception, exchange: Exchange) -> Verdict:
    """One of `ERRORS` as a verdict. Its message is dropped: it holds addresses, and perhaps a URL's secrets."""
    reason, caveat = next((reason, caveat) for kind, reason, caveat in _FAILURES if isinstance(error, kind))
    return Verdict(reason if exchange.left else Reason.UNAVAILABLE, caveat=caveat)


class _Connector(aiohttp.TCPConnector):
    async def connect(self, *args: Any, **kwargs: Any) -> Connection:
        connection = await super().connect(*args, **kwargs)
        if exchange := _exchange.get():
            exchange.left = True  # until now, nothing can have reached the tool
        return connection


class Wire:
    """One for the process. It is made, used and closed on the event loop."""

    def __init__(self) -> None:
        self._session = aiohttp.ClientSession(
            connector=_Connector(limit=0, keepalive_timeout=KEEP_ALIVE),
            cookie_jar=aiohttp.DummyCookieJar(),
            skip_auto_headers=("User-Agent", "Accept", "Accept-Encoding", "Content-Type"),
            timeout=aiohttp.ClientTimeout(),
            auto_decompress=False,  # aiohttp takes a gzip stream that was cut short for a whole one
            max_field_size=65536,
        )
        self._session._retry_connection = False  # it has no public switch; a test holds this one to its word
        self._proxies = urllib.request.getproxies_environment()
        self._by_origin: dict[tuple[str, str], str | None] = {}

    async def request(
        self,
        method: str,
        url: URL,
        headers: Headers,
        body: bytes,
        *,
        tls: ssl.SSLContext | None = None,
        exchange: Exchange | None = None,
    ) -> aiohttp.ClientResponse:
        """The start of the reply, which the caller must `close`. Raises one of `ERRORS`."""
        token = _exchange.set(exchange)
        try:
            return await self._session.request(
                method,
                url,
                headers=headers,
                data=(io.BytesIO(body) if len(body) > 1 << 20 else body) or None,
                allow_redirects=False,
                ssl=tls or True,
                proxy=self._proxy(url) if self._proxies else None,
            )
        finally:
            _exchange.reset(token)

    async def post(self, url: str, headers: Headers, body: bytes) -> int | None:
        """A webhook's status, if it gave one."""
        try:
            response = await self.request("POST", URL(url), headers, body)
        except ERRORS:
            return None
        response.close()
        return response.status

    async def close(self) -> None:
        await self._session.close()

    def _proxy(self, url: URL) -> str | None:
        """From `HTTP_PROXY`, `HTTPS_PROXY` and `NO_PROXY`, worked out once for each origin."""
        origin = url.scheme, f"{url.host}:{url.port}"
        if origin not in self._by_origin:
            proxy = None if urllib.request.proxy_bypass(origin[1]) else self._proxies.get(url.scheme)
            self._by_origin[origin] = proxy if proxy is None or "://" in proxy else f"http://{proxy}"
        return self._by_origin[origin]


def tls_context(tls: Tls) -> ssl.SSLContext | None:
    """`None` for the default one, which aiohttp builds once."""
    if not tls.ca and not tls.cert:
        return None
    context = ssl.create_default_context(cafile=tls.ca)
    if tls.cert:
        context.load_cert_chain(tls.cert, tls.key)
    return context


def reply_headers(response: aiohttp.ClientResponse) -> tuple[dict[str, str], tuple[str, ...]]:
    """The end-to-end headers, and apart from them the cookies."""
    headers = end_to_end(response.raw_headers)
    return headers, tuple(response.headers.getall("set-cookie")) if headers.pop("set-cookie", None) else ()


async def read(response: aiohttp.ClientResponse, headers: dict[str, str], limit: int) -> bytes:
    """The whole body, decompressed, with `headers` brought in line. No more than `limit` bytes are ever held."""
    chunks, size = [], 0
    while not response.content.at_eof():
        chunks.append(await response.content.readany())
        size += len(chunks[-1])
        if size > limit or (response.content_length or 0) > limit:
            raise Oversized
    body = b"".join(chunks)
    coding = headers.pop("content-encoding", "identity").strip().lower() if body else "identity"
    if coding == "identity":
        return body
    headers.pop("content-length", None)
    try:
        body = _inflate(body, coding, limit + 1)
    except (OSError, EOFError, zlib.error) as error:
        raise Undecodable from error
    if len(body) > limit:
        raise Oversized
    return body


def _inflate(body: bytes, coding: str, most: int) -> bytes:
    if coding in ("gzip", "x-gzip"):
        return gzip.GzipFile(fileobj=io.BytesIO(body)).read(most)
    inflater = zlib.decompressobj()
    if coding != "deflate" or (len(body := inflater.decompress(body, most)) < most and not inflater.eof):
        raise Undecodable
    return body


def relay(response: aiohttp.ClientResponse, headers: dict[str, str], idle: float) -> AsyncIterator[bytes]:
    """The body as it arrives, decompressed. It raises `Cut` if it breaks off, or is silent for `idle` seconds."""
    coding = headers.pop("content-encoding", "identity").strip().lower()
    if coding not in ("identity", "gzip", "x-gzip", "deflate"):
        raise Undecodable
    chunks = _arriving(response, idle)
    return chunks if coding == "identity" else _inflating(chunks)


async def _arriving(response: aiohttp.ClientResponse, idle: float) -> AsyncIterator[bytes]:
    while True:
        try:
            async with asyncio.timeout(idle):
                chunk = await response.content.readany()
        except ERRORS as error:  # a TimeoutError is an OSError
            raise Cut from error
        if not chunk:
            return
        yield chunk


async def _inflating(chunks: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    inflater = zlib.decompressobj(32 + zlib.MAX_WBITS)  # with either header
    try:
        async for chunk in chunks:
            while piece := inflater.decompress(chunk, 1 << 16):
                chunk = inflater.unconsumed_tail
                yield piece
    except zlib.error as error:
        raise Cut from error
    if not inflater.eof:
        raise Cut
