"""From a path to a catalog."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from failsoft.contract import credentials, files
from failsoft.contract.models import Agent, Contract
from failsoft.contract.presets import preset
from failsoft.contract.problems import ContractError, Problem
from failsoft.contract.terms import Catalog, Tool


def load(path: Path, env: Mapping[str, str] = os.environ) -> Catalog:
    def filled(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: filled(item) for key, item in value.items()}
        if isinstance(value, list):
            return [filled(item) for item in value]
        if isinstance(value, str):
            return re.sub(r"\$\{(\w+)(?::-([^}]*))?\}", lambda use: env.get(use[1]) or use[2] or env[use[1]], value)
        return value

    agent, contracts, file = Agent(), [], path
    try:
        for file in files.discover(path):
            data = filled(YAML(typ="safe").load(files.read(file)))
            if files.is_agent(file):
                agent = Agent.model_validate(data)
            else:
                contracts.append(Contract.model_validate(data))
        tools = {each.tool: Tool.build(each, agent, preset(each.preset) if each.preset else ()) for each in contracts}
    except (OSError, ValueError, KeyError, YAMLError) as error:
        raise ContractError([Problem(file, 0, str(error))]) from None
    if not tools:
        raise ContractError([Problem(path, 0, "there is no contract here")])
    written: list[Agent | Contract] = [agent, *contracts]
    return Catalog(tools, agent, frozenset(value for each in written for _, value in credentials.configured(each)))
