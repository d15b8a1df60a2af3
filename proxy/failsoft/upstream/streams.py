"""An event stream that is relayed as it arrives, and how to tell that it has ended well."""

import asyncio
import zlib
from collections.abc import AsyncIterator

from failsoft.classify import ends_in_error
from failsoft.model import Cut
from failsoft.upstream.pool import Response
from failsoft.upstream.wire import ERRORS, take_coding

_TAIL = 4096
_DONE = (b"data: [DONE]\n\n", b"data: [DONE]\r\n\r\n")


def relay(response: Response, headers: dict[str, str], idle: float) -> AsyncIterator[bytes]:
    """The body as it arrives, decompressed. It raises `Cut` if it breaks off, stalls or ends in an error."""
    compressed, chunks = take_coding(headers), _arriving(response, idle)
    return _to_its_end(_inflating(chunks) if compressed else chunks)


async def _arriving(response: Response, idle: float) -> AsyncIterator[bytes]:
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


async def _to_its_end(chunks: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    """SDKs hang up at `[DONE]`. The call must be over by then, or it would count as abandoned."""
    tail = b""
    async for chunk in chunks:
        tail = (tail + chunk)[-_TAIL:]
        yield chunk
        if tail.endswith(_DONE):
            tail = tail[: tail.rindex(b"data:")]
            break
    if ends_in_error(tail):
        raise Cut
