"""Selectors, and the `when` conditions made of them.

JMESPath only picks values here. Its own comparisons mislead (`a == "x"` compares two fields), so tests are YAML.
"""

import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any, ClassVar, Self

import jmespath
from jmespath.exceptions import JMESPathError
from pydantic import GetCoreSchemaHandler, GetJsonSchemaHandler
from pydantic_core import CoreSchema, core_schema

View = Mapping[str, Any]
"""What selectors see, by root. A view may work a root out only when it is asked for."""
Test = Callable[[Any], bool]

_HEADER = re.compile(r"headers\.([\w-]+)")
_DOTTED = re.compile(r"[^\W\d][\w-]*(\.[\w-]+)*")


class Parsed:
    """A value that a contract gives as plain YAML and that is compiled once, at load."""

    JSON_SCHEMA: ClassVar[dict[str, Any]]

    def __init__(self, source: Any) -> None:
        self.source = source

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and other.source == self.source

    def __hash__(self) -> int:
        return hash(repr(self.source))

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.source!r})"

    @classmethod
    def _parse(cls, value: Any) -> Self:
        return value if isinstance(value, cls) else cls(value)

    @classmethod
    def __get_pydantic_core_schema__(cls, _source: Any, _handler: GetCoreSchemaHandler) -> CoreSchema:
        dump = core_schema.plain_serializer_function_ser_schema(lambda parsed: parsed.source)
        return core_schema.no_info_plain_validator_function(cls._parse, serialization=dump)

    @classmethod
    def __get_pydantic_json_schema__(cls, _schema: CoreSchema, _handler: GetJsonSchemaHandler) -> dict[str, Any]:
        return dict(cls.JSON_SCHEMA)


class Selector(Parsed):
    """A JMESPath expression over a view. A plain dotted path needs no quotes, whatever its keys are."""

    ROOTS: ClassVar[tuple[str, ...]]
    JSON_SCHEMA: ClassVar[dict[str, Any]] = {"type": "string"}

    def __init__(self, source: Any) -> None:
        super().__init__(source)
        if not isinstance(source, str):
            raise ValueError(f"{source!r} is not a selector: write a path such as body.items")
        self.path: tuple[str, ...] | None = None
        """The keys of a plain dotted path, which is followed without JMESPath."""
        if header := _HEADER.fullmatch(source):
            self.path = ("headers", header[1].lower())
        elif _DOTTED.fullmatch(source):
            self.path = tuple(source.split("."))
        self.roots = {self.path[0]} if self.path else self._compile(source)
        for root in self.roots - set(self.ROOTS):
            raise ValueError(f"a selector starts with one of {', '.join(self.ROOTS)}: did you mean body.{root}?")

    def _compile(self, source: str) -> set[str]:
        try:
            self._expression = jmespath.compile(_HEADER.sub(lambda name: f'headers."{name[1].lower()}"', source))
        except JMESPathError as error:
            raise ValueError(f"{source!r} is not valid JMESPath: {str(error).splitlines()[0].rstrip(':')}") from None
        return set(_roots(self._expression.parsed))

    def __call__(self, view: View) -> Any:
        """The selected value, or `None` if there is none."""
        if self.path is None:
            try:
                return self._expression.search({root: view.get(root) for root in self.roots})
            except (JMESPathError, TypeError):  # a function or a comparison met a value of another type
                return None
        value: Any = view
        for key in self.path:
            value = value.get(key) if isinstance(value, Mapping) else None
        return value


def _roots(node: Mapping[str, Any]) -> Iterator[str]:
    """The top-level fields that a parsed expression reads."""
    if node["type"] == "field":
        yield node["value"]
    elif node["type"] != "expref":
        chained = node["type"].endswith("projection") or node["type"] in ("subexpression", "index_expression", "pipe")
        for child in node["children"][:1] if chained else node["children"]:
            yield from _roots(child)


class ReplySelector(Selector):
    ROOTS = ("status", "headers", "body", "text")


class RequestSelector(Selector):
    ROOTS = ("method", "path", "query", "headers", "body")


class When(Parsed):
    """Selectors mapped to tests, all of which must hold."""

    SELECTOR: ClassVar[type[Selector]]
    JSON_SCHEMA: ClassVar[dict[str, Any]] = {"type": "object", "minProperties": 1}

    def __init__(self, source: Any) -> None:
        super().__init__(source)
        if not isinstance(source, Mapping) or not source:
            raise ValueError("must map selectors to tests, such as {body.ok: false}")
        self.clauses = [(self.SELECTOR(selector), _test(test)) for selector, test in source.items()]

    def __call__(self, view: View) -> bool:
        return all(test(select(view)) for select, test in self.clauses)


class ReplyWhen(When):
    SELECTOR = ReplySelector


class RequestWhen(When):
    SELECTOR = RequestSelector


def _test(spec: Any) -> Test:
    if isinstance(spec, list):
        options = [_test(option) for option in spec]
        return lambda value: any(option(value) for option in options)
    if isinstance(spec, Mapping):
        if not spec:
            raise ValueError("{} is not a test: use a value, a list, or gt, lt, matches, exists or not")
        parts = [_operator(name, operand) for name, operand in spec.items()]
        return lambda value: all(part(value) for part in parts)
    return lambda value: value == spec and isinstance(value, bool) == isinstance(spec, bool)


def _operator(name: str, operand: Any) -> Test:
    match name, operand:
        case "not", _:
            inner = _test(operand)
            return lambda value: not inner(value)
        case "exists", bool():
            return lambda value: (value is not None) == operand
        case "gt", int() | float():
            return lambda value: _number(value) > operand
        case "lt", int() | float():
            return lambda value: _number(value) < operand
        case "matches", str():
            try:
                pattern = re.compile(operand)
            except re.error as error:
                raise ValueError(f"{operand!r} is not a regular expression: {error}") from None
            return lambda value: isinstance(value, str) and pattern.search(value) is not None
    raise ValueError(
        f"{{{name}: {operand!r}}} is not a test: use gt or lt with a number, matches with a pattern, "
        "exists with true or false, or not with another test"
    )


def _number(value: Any) -> float:
    """Headers and queries hold numbers as text. Anything else is NaN, which fails every comparison."""
    try:
        return float("nan" if isinstance(value, bool) else value)
    except (TypeError, ValueError, OverflowError):
        return float("nan")
