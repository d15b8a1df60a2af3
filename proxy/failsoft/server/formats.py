"""A result over HTTP, in the two formats that a contract may choose."""

import math

from starlette.types import Send

from failsoft.envelope import render
from failsoft.model import Effect, Failure, Reason, Record, Reply, Result, Source, Status, iso
from failsoft.server import asgi, links
from failsoft.server.links import Links

Lines = list[tuple[str, str]]

_OURS = frozenset(
    {"date", "content-length", "failsoft-status", "failsoft-reason", "failsoft-data-freshness", "failsoft-call-id"}
)
_ABOUT_THEIR_BODY = _OURS | {
    *("content-type", "content-encoding", "content-disposition", "content-range", "accept-ranges"),
    *("content-md5", "content-digest", "repr-digest", "digest"),
}


async def send_envelope(send: Send, result: Result, links: Links) -> None:
    """Always 200: an error status makes wrappers throw the explanation away, and HTTP clients retry on top."""
    record, reply = result.record, result.reply
    headers = _passed(record, reply, links, _ABOUT_THEIR_BODY) if reply and not _replaced(record) else []
    await asgi.respond(send, 200, [*headers, *_labels(record), *_JSON], render(record, result.data))


async def send_raw(send: Send, result: Result, links: Links, *, rewrite: bool, head: bool) -> None:
    record, reply = result.record, result.reply
    if reply is None or not _passes_whole(record, reply):
        assert record.failure
        wait = record.failure.retry_after
        headers = [*_labels(record), *_JSON, *([("retry-after", str(math.ceil(wait)))] if wait else [])]
        return await asgi.respond(send, _status(record, record.failure), headers, render(record))
    headers = raw_headers(record, reply, links)
    if head:
        length = reply.headers.get("content-length")
        await asgi.begin(send, reply.status, [*headers, ("content-length", length)] if length else headers)
        return await send({"type": "http.response.body"})
    body = links.body(record, reply.body) if rewrite and "json" in reply.headers.get("content-type", "") else reply.body
    return await asgi.respond(send, reply.status, headers, body)


def raw_headers(record: Record, reply: Reply, links: Links) -> Lines:
    headers = [*_passed(record, reply, links, _OURS), *_labels(record)]
    if not reply.headers.get("content-type", "").startswith("application/json"):
        headers.append(("content-security-policy", "sandbox"))  # a tool's page must not run as the sidecar's own
    return headers


_JSON = (("content-type", "application/json"),)


def _replaced(record: Record) -> bool:
    return record.status in (Status.REFUSED, Status.ESCALATED)


def _passes_whole(record: Record, reply: Reply) -> bool:
    """An SDK knows what to make of its vendor's 4xx. And a 503 in place of a write's 200 would make it write again."""
    if record.source or record.status is Status.REJECTED:
        return True
    if record.failure and record.failure.write_unknown:
        return False
    return reply.status < 500 and (reply.status >= 400 or record.effect is not Effect.READ)


def _status(record: Record, failure: Failure) -> int:
    if failure.write_unknown:
        return 424  # which no SDK retries
    if record.status is Status.REJECTED:
        return 400
    return 504 if failure.reason is Reason.TIMEOUT else 503


def _passed(record: Record, reply: Reply, rewriter: Links, dropped: frozenset[str]) -> Lines:
    if record.failure:  # a copy's headers speak of the time when it was fresh
        dropped |= {"cache-control", "expires", *(("age",) if record.source is Source.CACHE else ())}
    headers = dict(reply.headers)
    for name in dropped.intersection(headers):
        del headers[name]
    for name in links.HEADERS.intersection(headers):
        headers[name] = rewriter.header(record, name, headers[name])
    lines = list(headers.items())
    if reply.cookies and record.source is not Source.FALLBACK:  # another tool's cookie would be sent to this one
        lines += [("set-cookie", cookie) for cookie in reply.cookies]
    return lines


def _labels(record: Record) -> Lines:
    labels = [("failsoft-status", record.status or ""), ("failsoft-call-id", record.id)]
    if record.failure:
        labels += [("failsoft-reason", record.failure.reason), ("cache-control", "no-store")]
    if record.degraded and record.degraded.data_freshness:
        labels.append(("failsoft-data-freshness", iso(record.degraded.data_freshness)))
    return labels
