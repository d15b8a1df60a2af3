"""Folders of contracts, written from a few lines of YAML."""

import re
from pathlib import Path

import pytest

from failsoft.contract import ContractError, load

DOCS = (Path(__file__).parents[2] / "docs/contracts.md").read_text(encoding="utf-8")
EXAMPLES = re.findall(r"```yaml\n(.*?)```", DOCS, re.DOTALL)
EXAMPLE_ENV = {"INVENTORY_TOKEN": "tok-123456", "HAND_OFF_SECRET": "whsec_c2VjcmV0"}


def contract(rest="", tool="t"):
    """Two lines that name a tool and its upstream, so that `rest` starts on line 3."""
    return f"tool: {tool}\nupstream: {{url: 'https://{tool}.example.com'}}\n{rest}"


def write(folder, **texts):
    for name, text in texts.items():
        (folder / f"{name}.yaml").write_bytes(text if isinstance(text, bytes) else text.encode())
    return folder


def write_examples(folder):
    names = (re.search(r"^tool: (\w+)", text, re.MULTILINE) for text in EXAMPLES)
    return write(folder, **{name[1] if name else "_agent": text for name, text in zip(names, EXAMPLES, strict=True)})


def loaded(folder, text, env=None, **others):
    return load(write(folder, t=text, **others), env or {}).tools["t"].contract


def problems(path, env=None):
    with pytest.raises(ContractError) as caught:
        load(path, env or {})
    return caught.value.problems
