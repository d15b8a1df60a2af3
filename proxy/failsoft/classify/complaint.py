"""What a tool says about its own failure, wherever in the body it says it.

This is read only once a reply is known to have failed, so it may look in many places without raising a false alarm.
"""

import html
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Self

from failsoft.classify import rawjson
from failsoft.classify.body import Body
from failsoft.classify.cleaning import gist

_MESSAGES = (
    *("errormessage", "errordescription", "errormsg", "errmsg", "longmessage", "detail", "message", "msg", "errorinfo"),
    *("faultstring", "errormessages", "messages", "description", "statusmessage", "statusmsg", "retmsg", "reason"),
    *("info", "error", "errors", "err", "details", "title", "text", "exception", "body", "traceback", "stack", "trace"),
)
"""Where the sentence is, best place first. Names are compared without case or punctuation."""
_CODES = frozenset(
    {"code", "type", "status", "reason", "name", "error", "err", "errors", "errorcode", "errorcodes", "errortype"}
    | {"errcode", "faultcode", "statuscode", "httpstatus", "cod", "subcode", "classification", "category", "tag"}
)
_NESTS = frozenset(
    {"error", "errors", "err", "detail", "details", "rootcause", "extensions", "fault", "response", "errorresponse"}
    | {"meta", "status", "parameters", "result", "content", "errormessages", "messages", "message", "usererrors"}
)
_WAITS = {"retryafterms": 0.001, "retryinms": 0.001} | dict.fromkeys(
    ("retryafter", "retryafterseconds", "retryaftersec", "retryafters", "retrydelay", "retryin", "backoff"), 1.0
)
_PUNCTUATION = re.compile(r"[\W_]+")
_CODE = re.compile(r"[\w.:/#@-]{1,200}", re.ASCII)
_ELEMENT = re.compile(r"<(?:\w{1,20}:)?(\w{1,30})(?: [^<>]{0,200})?>([^<]{1,2000})</")
_XML = re.compile(r"\s*+<(?!!doctype html|html|head|body|h1|p>|pre|div|br)", re.IGNORECASE)
_FANOUT = 3
"""How many errors of a list are read."""


@dataclass(slots=True)
class Complaint:
    codes: list[str] = field(default_factory=list)
    numbers: list[int] = field(default_factory=list)
    """Numeric codes, which may be HTTP's or JSON-RPC's."""
    message: str = ""
    """The tool's sentence, without its trace but not yet scrubbed."""
    wait: tuple[Any, float] | None = None
    """A value that says how long to wait, and its unit in seconds."""

    @classmethod
    def of(cls, body: Body) -> Self:
        if body.kind == "json":
            if len(body.content) <= rawjson.WIDE:
                return cls.within(body.parsed)
            found = rawjson.members(body.content, frozenset(("error", "errors", "message", "code")))
            return cls.within({key: rawjson.parse(raw) for key, raw in found.items() if len(raw) <= rawjson.WIDE})
        if body.kind == "binary":
            return cls()
        if _XML.match(head := body.text[:8192]) and (fields := _ELEMENT.findall(head)):
            return cls.within({name: html.unescape(text) for name, text in reversed(fields)})
        return cls.within(body.text)

    @classmethod
    def within(cls, value: Any) -> Self:
        self = cls()
        sentences = []
        for name, item, depth, parent in _leaves(value, "message", 0, {}):
            is_code = isinstance(item, str) and _CODE.fullmatch(item) is not None
            if name in _WAITS:
                self.wait = self.wait or (item, _WAITS[name])
            elif name in _CODES and (type(item) is int or (is_code and item.removeprefix("-").isdigit())):
                self.numbers.append(int(item))
            elif is_code and (name in _CODES or name in ("message", "info")):
                self.codes.append(item)
            if name in _MESSAGES and isinstance(item, str) and item.strip():
                sentences.append((is_code and name in _CODES, _MESSAGES.index(name), -depth, _placed(item, parent)))
        if sentences:
            self.message = gist(min(sentences, key=lambda sentence: sentence[:3])[3])
        elif self.codes:
            self.message = self.codes[-1]
        return self


def _leaves(value: Any, name: str, depth: int, parent: dict[str, Any]) -> Iterator[tuple[str, Any, int, Any]]:
    """The scalars of an error, each with its name, its depth and the object that holds it."""
    if isinstance(value, dict) and depth <= 3:
        for key, item in zip(value, value.values(), strict=True) if len(value) <= 40 else ():
            inner = _PUNCTUATION.sub("", key[:40]).lower()
            if name in ("errors", "message") and depth and not _is_known(inner):  # {"errors": {"title": ["is blank"]}}
                yield from _leaves(item, "detail", 4, {"field": key})
            elif inner in _NESTS or not isinstance(item, dict):
                yield from _leaves(item, inner, depth + 1, value)
    elif isinstance(value, list):
        for item in value[:_FANOUT]:
            if not isinstance(item, list) and (name in _NESTS or not isinstance(item, dict)):
                yield from _leaves(item, name, depth, parent)
    elif not isinstance(value, dict):
        yield name, value, depth, parent


def _is_known(name: str) -> bool:
    return name in _CODES or name in _NESTS or name in _WAITS or name in _MESSAGES or name in ("path", "locations")


def _placed(sentence: str, parent: dict[str, Any]) -> str:
    """ "Field required" helps nobody without the field's name."""
    place = parent.get("loc") or parent.get("field")
    if isinstance(place, list):
        place = ".".join(str(step) for step in place[:8] if isinstance(step, str | int))
    return f"{place[:80]}: {sentence}" if isinstance(place, str) and place and place not in sentence else sentence
