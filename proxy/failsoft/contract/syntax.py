"""YAML text to a tree that remembers its lines.

Only libyaml's events are used: it is forty times faster than a parser in Python, and every scalar arrives as the text
that was written. What that text means is left to whoever knows the key, so `on`, `1.10` and `007` stay what they are.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import yaml  # type: ignore[import-untyped, unused-ignore]

MAX_VALUES = 50_000
MAX_DEPTH = 64

# Inside `{...}` or `[...]`, YAML would end a value at the brace of an unquoted `${VAR}`. So while it parses, Unicode
# noncharacters stand in for the punctuation of each variable.
_VARIABLE = re.compile(r"\$\{\w+(:-[^}\n\"']*)?\}")
_PUNCTUATION, _MASKS = "{}[],", "\ufdd0\ufdd1\ufdd2\ufdd3\ufdd4"
_MASK, _UNMASK = str.maketrans(_PUNCTUATION, _MASKS), str.maketrans(_MASKS, _PUNCTUATION)

_PASTED = {
    r" *\t": "YAML can't be indented with tabs: use spaces",
    r"[ -]*(\w+:?)?\xa0": "this has a no-break space: type a plain one",
    r"[ -]*\w+：": "this has a full-width colon: type `: `",
    r"```": "this is a Markdown fence: remove the line",
}
_MENDS = {
    "unknown escape": "a backslash is special between double quotes: use single quotes",
    "mapping values": "check the indentation, and put quotes around a value that holds `: `",
    "expected ':'": "write `key: value`, with a space after the colon",
    "expected ','": "close each bracket, and put quotes around a value that holds any of `{}[],`",
    "expected key": "line it up with the keys beside it, and put quotes around the whole of a value",
    "nesting depth": "make it flatter",
    "end of stream": "close the quote",
}


class Unreadable(Exception):
    def __init__(self, line: int, message: str) -> None:
        super().__init__(message)
        self.line = line


@dataclass(frozen=True, slots=True)
class Node:
    line: int
    """For a value in a mapping, the line of its key."""
    value: "str | list[Node] | dict[str, Node]"
    plain: bool = False
    """A scalar without quotes, which may be a number, a boolean or null."""


def parse(content: bytes) -> tuple[Node | None, list[Unreadable]]:
    """The one document in a file, if any, and the faults that it could be read in spite of. Raises `Unreadable`."""
    try:
        text = content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise Unreadable(line, "this is not UTF-8: save the file as UTF-8") from None
    masked = _VARIABLE.sub(lambda use: use[0].translate(_MASK), text).encode()
    try:
        builder = _Builder(yaml.parse(masked, yaml.CBaseLoader))
        return builder.document(), builder.faults
    except yaml.MarkedYAMLError as error:
        raise _explain(error, text) from None
    except yaml.reader.ReaderError as error:
        line = masked.count(b"\n", 0, error.position) + 1
        raise Unreadable(line, "this has a control character: remove it, and save the file as UTF-8") from None


def _explain(error: Any, text: str) -> Unreadable:
    """The parser's own message would quote the line, which may hold a secret."""
    unfinished = error.context_mark and re.search("flow|quoted|simple key", error.context)
    index = (error.context_mark if unfinished else error.problem_mark).line
    for number, line in enumerate(text.splitlines()[: error.problem_mark.line + 1], 1):
        for sign, message in _PASTED.items():
            if number >= index and re.match(sign, line):  # the parser may stumble only on the line after
                return Unreadable(number, message)
    mend = next((mend for sign, mend in _MENDS.items() if sign in error.problem), "put quotes around the value")
    return Unreadable(index + 1, f"this is not valid YAML ({error.problem}): {mend}")


class _Builder:
    def __init__(self, events: Iterator[Any]) -> None:
        self.faults: list[Unreadable] = []
        self._events = events
        self._anchors: dict[str, tuple[Node, int, int]] = {}
        """Each with how many values it holds and how deep they nest, so that an alias is weighed and not copied."""
        self._values = self._deepest = 0

    def document(self) -> Node | None:
        found = None
        for event in self._events:
            if isinstance(event, yaml.NodeEvent) and (node := self._node(event, 1)).value != "":
                if found:
                    raise Unreadable(node.line, "a second YAML document starts here: give each tool a file of its own")
                found = node
        return found

    def _node(self, event: Any, depth: int) -> Node:
        line = event.start_mark.line + 1
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                raise Unreadable(line, "no anchor above has this name: define it, or quote a value that starts with *")
            node, values, height = self._anchors[event.anchor]
            self._weigh(line, values, depth + height)
            return node
        if event.tag not in (None, "!", "tag:yaml.org,2002:str"):
            raise Unreadable(line, "YAML tags are not read: quote a value that starts with !, or use ${VARIABLE}")
        before, deepest, self._deepest = self._values, self._deepest, 0
        self._weigh(line, 1, depth)
        if isinstance(event, yaml.ScalarEvent):
            node = Node(line, event.value.translate(_UNMASK), plain=not event.style and not event.tag)
        elif isinstance(event, yaml.SequenceStartEvent):
            node = Node(line, list(self._children(depth)))
        else:
            node = Node(line, self._mapping(self._children(depth)))
        if event.anchor:
            self._anchors[event.anchor] = node, self._values - before, self._deepest - depth
        self._deepest = max(deepest, self._deepest)
        return node

    def _weigh(self, line: int, values: int, depth: int) -> None:
        self._values += values
        self._deepest = max(self._deepest, depth)
        if self._values > MAX_VALUES:
            raise Unreadable(line, f"with its aliases written out, this is over {MAX_VALUES:,} values: make it smaller")
        if depth > MAX_DEPTH:
            raise Unreadable(line, f"this nests more than {MAX_DEPTH} levels deep: make it flatter")

    def _children(self, depth: int) -> Iterator[Node]:
        while not isinstance(event := next(self._events), yaml.CollectionEndEvent):
            yield self._node(event, depth + 1)

    def _mapping(self, children: Iterator[Node]) -> dict[str, Node]:
        own: dict[str, Node] = {}
        merged: dict[str, Node] = {}
        for key, node in zip(children, children, strict=True):
            if not isinstance(key.value, str):
                raise Unreadable(key.line, "a key must be text: put quotes around what starts with { or [")
            if key.plain and key.value == "<<":
                for source in node.value if isinstance(node.value, list) else [node]:
                    if not isinstance(source.value, dict):
                        raise Unreadable(key.line, "only a mapping can be merged: write `<<: *anchor`")
                    merged = source.value | merged
            elif first := own.get(key.value):
                message = f"`{shown(key.value)}` is already given on line {first.line}: keep one of the two"
                self.faults.append(Unreadable(key.line, message))
            else:
                own[key.value] = Node(key.line, node.value, node.plain)
        return own | {key: node for key, node in merged.items() if key not in own}


def shown(key: str) -> str:
    """A key as a message may quote it. With a space left out, as in `{Token:abc}`, a value becomes part of its key."""
    name = re.split(r"(?<=\w)[:= ]", key)[0][:60]
    return repr(name)[1:-1] + ("…" if name != key else "")
