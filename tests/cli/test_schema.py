import json
from functools import cache

import jsonschema_rs
import pytest
import yaml

from tests.contract.commands import run
from tests.contract.support import EXAMPLES, contract


@cache
def validator(*options):
    return jsonschema_rs.validator_for(json.loads(run("schema", *options).stdout))


def fits(text):
    return validator(*["--agent"] * text.startswith("defaults")).is_valid(yaml.safe_load(text))


@pytest.mark.parametrize(
    "text",
    [
        *EXAMPLES,
        contract("deadline: ${D}\nstakes: ${S}\nretry: {attempts: '${N:-2}'}\ncoalesce: ${C}\npreset: ${P}"),
        contract("x-shared: {anything: 1}\nfailures:\nowner: 7\nlimits: {reply: 1MiB}\npreset: github", "库存"),
    ],
)
def test_it_accepts_what_loads(text):
    assert fits(text)


@pytest.mark.parametrize(
    "text",
    [
        contract("dedline: 5s"),
        contract("deadline: 5"),
        contract("retry: {attemps: 2}"),
        contract("preset: githb"),
        contract("failures: {timeuot: {}}"),
        contract("intents: {i: {failures: {default: {do: [cahce]}}}}"),
        "tool: t",
        "defaults: {tool: t}",
    ],
)
def test_it_rejects_a_mistake(text):
    assert not fits(text)
