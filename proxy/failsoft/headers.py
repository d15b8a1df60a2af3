"""Which parts of a request cross the sidecar, and which of them say who is calling.

Any header may be a credential, so the lists here name those known not to be. One that nobody has heard of keeps two
callers' copies apart, and is withheld from a fallback.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import lru_cache
from urllib.parse import parse_qsl, unquote, unquote_plus

from failsoft.model import Headers

CONTROLS = bytes([*range(9), *range(10, 32), 127])
"""What no header may hold (RFC 9110, section 5.5)."""

_HOP_BY_HOP = frozenset(
    {
        *("keep-alive", "proxy-connection", "te", "trailer", "transfer-encoding", "upgrade"),
        *("proxy-authenticate", "proxy-authorization", "host", "expect", "http2-settings", "alt-svc"),
    }
)
"""About one connection, not the message (RFC 9110, section 7.6.1)."""

_VALIDATORS = frozenset({"if-none-match", "if-modified-since"})
_TRACING = frozenset(
    {
        *("traceparent", "tracestate", "baggage", "b3", "sentry-trace", "uber-trace-id", "newrelic", "user-agent"),
        *("request-id", "x-request-id", "x-correlation-id", "x-client-request-id", "x-ms-client-request-id"),
        *("x-amzn-trace-id", "x-cloud-trace-context", "x-stripe-client-telemetry"),
    }
)
_TRACING_PREFIXES = ("x-b3-", "x-datadog-", "x-stainless-", "amz-sdk-")
_DELIVERY = frozenset({"accept-encoding", "content-length", "cache-control", "pragma", "date", "idempotency-key"})
_CONTENT = frozenset({"accept", "accept-language", "content-type", "content-language", "content-encoding", "range"})
_CREDENTIAL = re.compile(
    r"auth(?!or($|[^i]))|(?<!page)(?<!page[_-])token(?!s)|secret|passw|cookie|signature|credential|session|jwt"
    r"|(api|access|app|subscription|client|private)[_-]?(key|id)|^(key|sig)$",
    re.IGNORECASE,
)
_TOKEN = re.compile(r"[!#$%&'*+.^_`|~0-9a-z-]+")
_CLIMB = re.compile(r"[/\\]\.\.(?:[/\\;\s\x00]|$)")


def climbs(path: str) -> bool:
    """Whether a path has `..` in any spelling: servers differ in what they decode, and in how many times."""
    return _CLIMB.search(unquote(unquote(unquote(path))) if "%" in path else path) is not None


def end_to_end(lines: Sequence[tuple[bytes, bytes]], errors: str = "surrogateescape") -> dict[str, str]:
    """Header lines as a mapping. By default, bytes that aren't UTF-8 survive a round trip."""
    headers = {_name(name): value.decode("utf-8", errors) for name, value in lines}
    if len(headers) < len(lines):
        repeated = defaultdict(list)
        for name, value in lines:
            repeated[_name(name)].append(value.decode("utf-8", errors))
        headers = {name: ("; " if name == "cookie" else ", ").join(each) for name, each in repeated.items()}
    headers.pop("", None)
    if (named := headers.pop("connection", "keep-alive")) != "keep-alive":
        for option in named.split(","):
            headers.pop(option.strip().lower(), None)
    return headers


@lru_cache(1024)
def _name(raw: bytes) -> str:
    """In lower case, or empty for one that goes no further."""
    name = raw.decode("latin-1").lower()
    return name if name not in _HOP_BY_HOP and _TOKEN.fullmatch(name) else ""


def forwarded(headers: Headers) -> dict[str, str]:
    """Without those that speak to the sidecar."""
    return {name: value for name, value in headers.items() if name[:9] != "failsoft-"}


def media_type(headers: Headers) -> str:
    """In lower case and without parameters (RFC 9110, section 8.3.1). Empty if there is none."""
    return headers.get("content-type", "").partition(";")[0].strip().lower()


@lru_cache(1024)
def volatile(name: str) -> bool:
    """Whether a request header can change without changing the reply."""
    return name in _TRACING or name in _VALIDATORS or name in _DELIVERY or name.startswith(_TRACING_PREFIXES)


@lru_cache(1024)
def anonymous(name: str) -> bool:
    """Whether a request header is known to say nothing about who sent it."""
    return name in _CONTENT or (volatile(name) and name != "baggage")


def conditional(headers: Headers) -> bool:
    """Whether a request holds a validator, and so asks for a 304 that answers nobody else."""
    return not _VALIDATORS.isdisjoint(headers)


def without_credentials(headers: Headers) -> dict[str, str]:
    """What another tool or origin may see. Validators go too: they were issued by the first one."""
    return {name: value for name, value in headers.items() if anonymous(name) and name not in _VALIDATORS}


@lru_cache(1024)
def credential(name: str) -> bool:
    """Whether the name of a query parameter or a reply's header suggests a credential."""
    return _CREDENTIAL.search(name) is not None


def filter_query(query: str, keep: Callable[[str], bool]) -> str:
    """The parameters whose name `keep` accepts, encoded as they were."""
    return "&".join(part for part in query.split("&") if part and keep(unquote_plus(part.partition("=")[0])))


def credentials(headers: Headers, query: str) -> set[str]:
    """The values in a request that look like credentials, each without its scheme or its cookie's name."""
    named = [*headers.items(), *parse_qsl(query)]
    words = (word for name, value in named if credential(name) for word in re.split(r"[\s;,]+|=(?=[^=])", value))
    return {word for word in words if len(word) >= 8}
