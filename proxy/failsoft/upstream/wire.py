"""What a tool's reply comes to on the wire: its body within limits, or a failure, translated in one table."""

import gzip
import io
import ssl
import zlib

import aiohttp
from yarl import URL

from failsoft.contract.models import Tls
from failsoft.flight import Exchange
from failsoft.headers import CONTROLS, end_to_end
from failsoft.model import Headers, Reason, Verdict
from failsoft.upstream.pool import NotHttp, Pool
from failsoft.upstream.pool import Response as Response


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
    (NotHttp, Reason.MALFORMED, "It was not valid HTTP."),
    (aiohttp.ClientError, Reason.INTERRUPTED, None),
    (aiohttp.http.HttpProcessingError, Reason.INTERRUPTED, None),
    (OSError, Reason.INTERRUPTED, None),
)
ERRORS = tuple(kind for kind, _, _ in _FAILURES)


def failure(error: Exception, exchange: Exchange | None) -> Verdict:
    """One of `ERRORS` as a verdict. Its message is dropped: it holds addresses, and perhaps a URL's secrets."""
    reason, caveat = next((reason, caveat) for kind, reason, caveat in _FAILURES if isinstance(error, kind))
    return Verdict(reason if exchange and exchange.left else Reason.UNAVAILABLE, caveat=caveat)


class Wire(Pool):
    async def post(self, url: str, headers: Headers, body: bytes) -> int | None:
        """A webhook's status, if it gave one."""
        try:
            response = await self.request("POST", URL(url), headers, body)
        except ERRORS:
            return None
        response.close()
        return response.status


def tls_context(tls: Tls) -> ssl.SSLContext | None:
    """`None` for the default one, which aiohttp builds once."""
    if not tls.ca and not tls.cert:
        return None
    context = ssl.create_default_context(cafile=tls.ca)
    if tls.cert:
        context.load_cert_chain(tls.cert, tls.key)
    return context


def reply_headers(response: Response) -> tuple[dict[str, str], tuple[str, ...]]:
    """The end-to-end headers, and apart from them the cookies."""
    lines = response.raw_headers
    headers = end_to_end(lines)
    if not "".join(headers.values()).isprintable():  # the server would refuse to pass a control character on
        lines = tuple(line for line in lines if line[1].translate(None, CONTROLS) == line[1])
        headers = end_to_end(lines)
    if headers.pop("set-cookie", None) is None:
        return headers, ()
    return headers, tuple(
        text.decode(errors="surrogateescape") for name, text in lines if name.lower() == b"set-cookie"
    )


def take_coding(headers: dict[str, str]) -> str | None:
    """Removes `Content-Encoding`, and gives the compression that it names. Some servers put a charset there."""
    coding = headers.pop("content-encoding", "").strip().lower()
    if coding in ("", "identity", "none", "utf-8", "utf8"):
        return None
    if coding in ("gzip", "x-gzip", "deflate"):
        return coding
    raise Undecodable


async def read(response: Response, headers: dict[str, str], limit: int) -> bytes:
    """The whole body, decompressed, with `headers` brought in line. No more than `limit` bytes are ever held."""
    chunks: list[bytes] = []
    size = 0
    while not response.content.at_eof():
        if not chunks and int(headers.get("content-length", 0)) > limit:
            raise Oversized
        chunks.append(await response.content.readany())
        size += len(chunks[-1])
        if size > limit:
            raise Oversized
    body = b"".join(chunks)
    if not (body and (coding := take_coding(headers))):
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
    if coding != "deflate":
        return gzip.GzipFile(fileobj=io.BytesIO(body)).read(most)
    inflater = zlib.decompressobj()
    if len(body := inflater.decompress(body, most)) < most and not inflater.eof:
        raise Undecodable
    return body
