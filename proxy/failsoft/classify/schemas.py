"""A JSON Schema's complaint as one sentence that names the field and the mend."""

import json
from itertools import islice
from typing import Any

from jsonschema_rs import ValidationError

from failsoft.contract.models import Schema

_MOST = 3
"""Faults named at once, so that a model can mend them in one try."""


def misfit(schema: Schema, value: Any, *, every: bool = False) -> str | None:
    """What is wrong with a value, if anything. A reply may have a million faults, so only a request gets `every`."""
    try:
        if schema.validator.is_valid(value):
            return None
        if not every:
            schema.validator.validate(value)
        return " ".join(_sentence(error) for error in islice(schema.validator.iter_errors(value), _MOST))
    except ValidationError as error:
        return _sentence(error)
    except ValueError:
        return "It holds a value that can't be checked."


def _sentence(error: ValidationError) -> str:
    place = "".join(f"[{step}]" if isinstance(step, int) else f".{step[:60]}" for step in error.instance_path)
    message = error.message
    if len(message) > 200:  # the message quotes the whole value, before the words that matter
        quoted = json.dumps(error.instance, ensure_ascii=False, separators=(",", ":"), sort_keys=True)
        message = f"the value{message[len(quoted) :]}" if message[:1] == quoted[:1] else message
        message = message if len(message) <= 200 else f"{message[:60]}…{message[-130:]}"
    return f"{place.removeprefix('.')}: {message}." if place else f"{message}."
