"""The little that a door needs of ASGI. Doors skip FastAPI, whose routing every call would pay for."""

import asyncio
import math
import random
import re
from collections.abc import Awaitable, Collection, Iterable, Mapping
from itertools import chain, repeat
from typing import Any, TypedDict, TypeVar

from starlette.types import Receive, Scope, Send

from failsoft.envelope import rejection
from failsoft.headers import end_to_end
from failsoft.model import ID_PATTERN, Headers, Reason, Status
from failsoft.timing import Clock, Countdown

T = TypeVar("T")

_ID = re.compile(ID_PATTERN)
_TRACEPARENT = re.compile(r"[0-9a-f]{2}-(?!0{32})([0-9a-f]{32})-[0-9a-f]{16}-")
_CLOCK, _UPLOAD_TIMEOUT = Clock(), 30


class Rejection(Exception):
    """The sidecar's own no, which has a real HTTP status."""

    def __init__(self, status: int, detail: str, tool: str | None = None) -> None:
        super().__init__(detail)
        reason = {401: Reason.AUTH, 403: Reason.AUTH, 404: Reason.NOT_FOUND}.get(status, Reason.INVALID_REQUEST)
        self.status, self.detail, self.body = status, detail, rejection(tool, reason, detail)
        self.headers = {
            "content-type": "application/json",
            "failsoft-status": Status.REJECTED,
            "failsoft-reason": reason,
        }


class Gone(Exception):
    """The caller has left."""


class Directions(TypedDict):
    """What a caller may say about a call."""

    turn: str | None
    conversation: str | None
    intent: str | None
    max_age: float | None
    deadline: float | None


def call_id() -> str:
    return random.randbytes(16).hex()


def request_headers(scope: Scope) -> dict[str, str]:
    """aiohttp would silently leave out bytes that aren't UTF-8, and so might turn one user's name into another's."""
    try:
        return end_to_end(scope["headers"], "strict")
    except UnicodeDecodeError as error:
        name = next(name for name, value in scope["headers"] if value == error.object)
        raise Rejection(400, f"The header {name.decode('latin-1')} must be ASCII or UTF-8.") from None


def forwarded(headers: Headers) -> dict[str, str]:
    return {name: value for name, value in headers.items() if not name.startswith("failsoft-")}


def directions(headers: Headers, intents: Collection[str]) -> Directions:
    """From the `Failsoft-*` headers. An empty one counts as absent."""
    turn = _id(headers, "Failsoft-Turn")
    if turn is None and (trace := _TRACEPARENT.match(headers.get("traceparent", ""))):
        turn = trace[1]
    intent = headers.get("failsoft-intent") or None
    if intent and intent not in intents:
        known = f"The contracts have: {', '.join(sorted(intents))}." if intents else "No contract has intents."
        raise Rejection(400, f"Failsoft-Intent names no known intent. {known}")
    deadline = _seconds(headers, "Failsoft-Deadline")
    if deadline == 0:
        raise Rejection(400, "Failsoft-Deadline must be more than zero.")
    return {
        "turn": turn,
        "conversation": _id(headers, "Failsoft-Conversation"),
        "intent": intent,
        "max_age": _seconds(headers, "Failsoft-Max-Age"),
        "deadline": deadline,
    }


def _id(headers: Headers, name: str) -> str | None:
    value = headers.get(name.lower())
    if value and not _ID.fullmatch(value):
        raise Rejection(400, f"{name} must be at most 128 visible ASCII characters, without spaces.")
    return value or None


def _seconds(headers: Headers, name: str) -> float | None:
    if not (value := headers.get(name.lower())):
        return None
    try:
        if 0 <= (seconds := float(value)) < math.inf:
            return seconds
    except ValueError:
        pass
    raise Rejection(400, f"{name} must be a number of seconds, such as 30 or 0.5.")


async def read_body(headers: Headers, receive: Receive, limit: int) -> bytes:
    """Refuses a body over `limit` before reading it if its length is declared, and else as soon as it is over."""
    _check_size(int(headers.get("content-length", 0)), limit)
    chunks: list[bytes] = []
    size, more = 0, True
    while more:
        message = await (_soon(receive) if chunks or "content-length" in headers else receive())
        if message["type"] == "http.disconnect":
            raise Gone
        chunks.append(message.get("body", b""))
        size, more = size + len(chunks[-1]), message.get("more_body", False)
        _check_size(size, limit)
    return b"".join(chunks)


async def _soon(receive: Receive) -> Mapping[str, Any]:
    try:
        with Countdown(_CLOCK, _UPLOAD_TIMEOUT):
            return await receive()
    except TimeoutError:
        raise Rejection(408, f"The request's body stalled for {_UPLOAD_TIMEOUT} seconds.") from None


def _check_size(size: int, limit: int) -> None:
    if size > limit:
        raise Rejection(413, f"The request's body is over the limit of {limit:d} bytes.")


async def unless_gone(scope: Scope, work: Awaitable[T]) -> T:
    """Awaits `work`, but cancels it and raises `Gone` if the caller leaves."""
    task, closed = asyncio.current_task(), scope["state"]["closed"]
    assert task
    waiting = True

    def cancel(_: object) -> None:
        if waiting:
            task.cancel()

    closed.add_done_callback(cancel)
    try:
        return await work
    except asyncio.CancelledError:
        if closed.done() and task.uncancel() == 0:
            raise Gone from None
        raise
    finally:
        waiting = False
        closed.remove_done_callback(cancel)


async def begin(send: Send, status: int, headers: Iterable[tuple[str, str]]) -> None:
    parts = map(str.encode, chain.from_iterable(headers), repeat("utf-8"), repeat("surrogateescape"))
    await send({"type": "http.response.start", "status": status, "headers": list(zip(parts, parts, strict=True))})


async def respond(send: Send, status: int, headers: Iterable[tuple[str, str]], body: bytes) -> None:
    await begin(send, status, headers if status in (204, 304) else (*headers, ("content-length", str(len(body)))))
    await send({"type": "http.response.body", "body": body})
