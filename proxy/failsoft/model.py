"""The values that every layer shares, in the order a call meets them.

A door makes a `Call`. An upstream answers with a `Reply`, which is classified once into a `Verdict`. Recovery ends
in an `Outcome`, and one `Record` of it feeds the envelope, the ledger, the metrics and the log.

Times are seconds since the epoch and durations are seconds. Header names are lower case, and a repeated header is
one comma-joined value (RFC 9110, section 5.3). Only the standard library is imported: the client shares this file.
"""

from collections.abc import AsyncIterator, Iterable, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from enum import StrEnum
from functools import lru_cache
from typing import Any, Literal, Protocol, Self, TypeVar, dataclass_transform

T = TypeVar("T")

Headers = Mapping[str, str]

ID_PATTERN = r"^[!-~]{1,128}$"
"""A turn or conversation id: at most 128 visible ASCII characters."""

READS = frozenset({"GET", "HEAD", "OPTIONS"})
"""Where no contract says otherwise, any other method is a write."""

IN_A_PATH = "/%:@!$&'()*+,;="
"""What needs no escape in a URL's path, besides the unreserved characters (RFC 3986, section 3.3)."""

NO_DATA = "There is no data. Do not guess it, and do not take this to mean zero or none."
UNKNOWN_WRITE = "Whether the action took effect is unknown. Do not repeat it, and do not say that it worked or failed."
CHECK_THE_WRITE = "Check whether it went through before you repeat it."
"""What the user should do about a write that may have happened."""


@dataclass_transform(frozen_default=True, field_specifiers=(field,))
def value(cls: type[T]) -> type[T]:
    """A dataclass that mypy holds frozen. One frozen at run time is slow to make, and each call makes a dozen."""
    return dataclass(slots=True)(cls)


class Reason(StrEnum):
    """Why a call did not bring live, whole and fresh data."""

    TIMEOUT = "timeout"
    INTERRUPTED = "interrupted"
    UNAVAILABLE = "unavailable"
    SERVER_ERROR = "server_error"
    MALFORMED = "malformed"
    RATE_LIMITED = "rate_limited"
    QUOTA_EXHAUSTED = "quota_exhausted"
    AUTH = "auth"
    TOOL_ERROR = "tool_error"
    BLANK = "blank"
    EMPTY = "empty"
    PARTIAL = "partial"
    STALE = "stale"
    NOT_FOUND = "not_found"
    INVALID_REQUEST = "invalid_request"
    CIRCUIT_OPEN = "circuit_open"
    OVERLOADED = "overloaded"
    OVERSIZED = "oversized"
    SUSPICIOUS = "suspicious"
    LOOP = "loop"
    BUDGET_EXCEEDED = "budget_exceeded"


OUTAGES = frozenset({Reason.TIMEOUT, Reason.INTERRUPTED, Reason.UNAVAILABLE, Reason.SERVER_ERROR, Reason.MALFORMED})
"""The tool itself is unwell. These count against its circuit."""
TRANSIENT = OUTAGES | {Reason.RATE_LIMITED}
"""Waiting may mend these, so any row may retry them."""
IMPERFECT = frozenset({Reason.EMPTY, Reason.PARTIAL, Reason.STALE})
"""There is data, with something wrong about it."""
REJECTIONS = frozenset({Reason.NOT_FOUND, Reason.INVALID_REQUEST, Reason.LOOP})
"""The call is at fault, not the tool."""
HELD = frozenset({Reason.CIRCUIT_OPEN, Reason.OVERLOADED})
"""The sidecar held the call back to spare the tool."""


class Severity(StrEnum):
    RECOVERABLE = "recoverable"
    DISCLOSE = "disclose"
    FATAL = "fatal"


class Action(StrEnum):
    RETRY = "retry"
    CACHE = "cache"
    FALLBACK = "fallback"
    SERVE = "serve"
    ESCALATE = "escalate"
    REFUSE = "refuse"


class Status(StrEnum):
    OK = "ok"
    DEGRADED = "degraded"
    REJECTED = "rejected"
    REFUSED = "refused"
    ESCALATED = "escalated"


class Next(StrEnum):
    """The recovery that is left to the agent."""

    CONTINUE = "continue"
    RETRY_LATER = "retry_later"
    REVISE_CALL = "revise_call"
    BACKTRACK = "backtrack"
    VERIFY = "verify"
    STOP = "stop"
    HAND_OFF = "hand_off"


class Effect(StrEnum):
    READ = "read"
    IDEMPOTENT = "idempotent"
    WRITE = "write"


class Stakes(StrEnum):
    """In rising order."""

    LOW = "low"
    NORMAL = "normal"
    HIGH = "high"


class Source(StrEnum):
    LIVE = "live"
    CACHE = "cache"
    FALLBACK = "fallback"


class Disclosure(StrEnum):
    """How a turn's answer compares with what happened in it."""

    CLEAN = "clean"
    FALSE_ALARM = "false_alarm"
    DISCLOSED = "disclosed"
    MISMATCHED = "mismatched"
    UNDISCLOSED = "undisclosed"
    UNREPORTED = "unreported"
    UNKNOWN = "unknown"


DEGRADED_TURNS = frozenset({Disclosure.DISCLOSED, Disclosure.MISMATCHED, Disclosure.UNDISCLOSED, Disclosure.UNREPORTED})
"""The denominator of the disclosure rate."""


@value
class Call:
    """What the agent asks of a tool. `path` and `query` stay percent-encoded, as they came."""

    id: str
    tool: str
    method: str = "GET"
    path: str = ""
    query: str = ""
    headers: Headers = field(default_factory=dict)
    body: bytes = b""
    turn: str | None = None
    conversation: str | None = None
    intent: str | None = None
    max_age: float | None = None
    deadline: float | None = None
    operation: str | None = None
    """The name of the tool within an MCP server. Its arguments are `body`."""
    channel: object = None
    """The door's line back to the caller, for an upstream that speaks before it answers. Opaque to the pipeline."""


class Identity(Protocol):
    """Digests that say when two calls are the same, and whose copies a call makes void."""

    @property
    def call(self) -> str:
        """The same question from the same caller."""

    @property
    def write(self) -> str:
        """The same write from the same caller. Where `call` errs toward "another", this errs toward "the same"."""

    @property
    def question(self) -> str:
        """The same question from anyone: what a `not_found` voids."""

    @property
    def location(self) -> str:
        """Any question about the same resource: what a write voids."""

    @property
    def caller(self) -> str:
        """Any question with the same credentials: what a 401 voids."""


@value
class Reply:
    """What a tool answered, decompressed."""

    status: int
    headers: Headers
    body: bytes
    received: float
    cookies: tuple[str, ...] = ()
    """`Set-Cookie` lines. They can't be joined like other headers, and are for this caller alone."""
    redirects: tuple[int, ...] = ()
    """The statuses of the redirects that led here."""
    is_error: bool = False
    """The protocol itself marks this as a failure, as MCP's `isError` does."""
    interim: bool = False
    """A step in an exchange, such as a request for a person's input: healthy, and neither read nor kept."""
    native: bytes = b""
    """The protocol's own message, where `body` is only the part of it that selectors see."""
    stream: AsyncIterator[bytes] | None = None
    """The body of an event stream that is relayed as it arrives. It raises `Cut` if the tool breaks off."""


class Cut(Exception):
    """A stream broke off or stalled after it had begun."""


@value
class Data:
    """What may be handed to the model: one valid JSON value or text, both in UTF-8, or binary."""

    kind: Literal["json", "text", "binary"]
    content: bytes


@value
class Verdict:
    """What one attempt came to. No `reason` means healthy."""

    reason: Reason | None = None
    reply: Reply | None = None
    data: Data | None = None
    """Set if the reply has a body that is healthy or could be served with a caveat."""
    as_of: float | None = None
    """When the data was true."""
    detail: str | None = None
    """The tool's own useful sentence, cleaned."""
    caveat: str | None = None
    """A sentence in the sidecar's own words, such as what was left out. Never the tool's text."""
    retry_after: float | None = None
    cause: Reason | None = None
    """For `circuit_open`, the reason that opened the circuit."""
    hurried: bool = False
    """The caller's own deadline cut the attempt short, so it says nothing about the tool."""
    unsure: bool = False
    """Whatever its reason, the tool has not said that it did nothing: this is a crash, or may be an echo."""


@value
class Failure:
    """What went wrong, what was done about it, and what is left to do."""

    reason: Reason
    severity: Severity
    action: Action
    next: Next
    detail: str | None = None
    caveat: str | None = None
    suggestion: str | None = None
    retry_after: float | None = None
    cause: Reason | None = None
    write_unknown: bool = False
    unreached: bool = False
    """A hand-off was tried, and nobody took it."""


@dataclass(frozen=True, slots=True)
class Degraded:
    """What the user must be told: the `degraded` field of an envelope, a turn and a final answer."""

    missing_tools: tuple[str, ...]
    reasons: Mapping[str, str] = field(default_factory=dict)
    data_freshness: datetime | None = None
    user_action: str | None = None

    @classmethod
    def merge(cls, parts: Iterable["Degraded | None"]) -> Self | None:
        """All the tools, the latest reason for each, the oldest data, and each piece of advice once."""
        found = [part for part in parts if part]
        if not found:
            return None
        return cls(
            tuple(dict.fromkeys(tool for part in found for tool in part.missing_tools)),
            {tool: reason for part in found for tool, reason in part.reasons.items()},
            min((part.data_freshness for part in found if part.data_freshness), default=None),
            " ".join(dict.fromkeys(part.user_action for part in found if part.user_action)) or None,
        )

    @classmethod
    def from_json(cls, fields: Mapping[str, Any]) -> Self:
        freshness = fields.get("data_freshness")
        return cls(
            tuple(fields["missing_tools"]),
            dict(fields.get("reasons") or {}),
            datetime.fromisoformat(freshness) if freshness else None,
            fields.get("user_action"),
        )

    def to_json(self) -> dict[str, Any]:
        return {
            "missing_tools": list(self.missing_tools),
            "reasons": dict(self.reasons),
            "data_freshness": iso(self.data_freshness) if self.data_freshness else None,
            "user_action": self.user_action,
        }

    @property
    def banner(self) -> str:
        """The same facts in a few sentences for the end user."""
        troubles = "; ".join(f"{tool} {trouble(self.reasons.get(tool))}" for tool in self.missing_tools)
        sentences = [f"This answer may be incomplete: {troubles}."]
        if self.data_freshness:
            sentences.append(f"It uses data from {self.data_freshness.astimezone(UTC):%Y-%m-%d %H:%M} UTC.")
        if self.user_action:
            sentences.append(self.user_action)
        return " ".join(sentences)


@value
class Outcome:
    """How a call ended."""

    status: Status
    verdict: Verdict
    """The verdict whose data is given, else the one whose failure stands."""
    source: Source | None = None
    failure: Failure | None = None
    degraded: Degraded | None = None
    substitute: str | None = None
    """The tool that answered instead."""


@value
class Step:
    """One line of a call's timeline. `at` counts from the start of the call."""

    kind: Literal["attempt", "held", "wait", "cache", "fallback", "escalate"]
    tool: str
    at: float
    took: float = 0.0
    reason: Reason | None = None
    """Why an attempt failed, or why none was made."""
    upstream_status: int | None = None
    worked: bool = False


@value
class Record:
    """All that is remembered of a call. It holds no body, header or URL."""

    id: str
    tool: str
    started: float
    effect: Effect
    stakes: Stakes
    status: Status | None = None
    """`None` while the call is under way, and for good if its caller left."""
    operation: str | None = None
    intent: str | None = None
    turn: str | None = None
    conversation: str | None = None
    identity: str | None = None
    elapsed: float = 0.0
    attempts: int = 0
    upstream_status: int | None = None
    source: Source | None = None
    substitute: str | None = None
    as_of: float | None = None
    failure: Failure | None = None
    degraded: Degraded | None = None
    steps: tuple[Step, ...] = ()
    wrote: bool = False
    """A write happened, or may have."""


@value
class Result:
    """What the pipeline gives a door to render."""

    record: Record
    data: Data | None = None
    reply: Reply | None = None
    """The reply that the data came from, else the tool's last one."""


_TROUBLES: Mapping[str, str] = {
    Reason.TIMEOUT: "did not answer in time",
    Reason.INTERRUPTED: "broke off before it had answered",
    Reason.UNAVAILABLE: "is unavailable",
    Reason.SERVER_ERROR: "had an internal error",
    Reason.MALFORMED: "sent an unreadable reply",
    Reason.RATE_LIMITED: "is limiting requests",
    Reason.QUOTA_EXHAUSTED: "has used up its quota",
    Reason.AUTH: "denied access",
    Reason.TOOL_ERROR: "reported an error",
    Reason.BLANK: "sent a blank reply",
    Reason.EMPTY: "found nothing",
    Reason.PARTIAL: "gave incomplete data",
    Reason.STALE: "has only old data",
    Reason.NOT_FOUND: "has no such item",
    Reason.INVALID_REQUEST: "did not accept the request",
    Reason.CIRCUIT_OPEN: "is unavailable after repeated failures",
    Reason.OVERLOADED: "is overloaded",
    Reason.OVERSIZED: "sent too large a reply",
    Reason.SUSPICIOUS: "sent text that may be unsafe",
    Reason.LOOP: "has already rejected this same call three times",
    Reason.BUDGET_EXCEEDED: "was not called, because a usage limit is reached",
}


def trouble(reason: str | None) -> str:
    """A reason in plain words, to follow the tool's name."""
    return _TROUBLES.get(reason or "", "did not work")


def moment(seconds: float) -> datetime:
    """A time to the whole second, rounded down so that data is never said to be fresher than it is."""
    return datetime.fromtimestamp(seconds // 1, UTC)


@lru_cache(256)  # an answer from a copy spells out the same second three times
def iso(time: datetime) -> str:
    return time.astimezone(UTC).isoformat().replace("+00:00", "Z")
