import json

import httpx
import pytest

from failsoft.app import Address, Settings
from failsoft.evals import session
from tests.support.sidecar import TLS, Handle, write_contracts
from tests.support.tool import reply


@pytest.fixture
def evaluate(tmp_path, tool, new_tool):
    """`await evaluate(agent, *scenarios, **plan)`, with one contract, `stock`, changed by `contract`.

    An `async (sidecar, request)` agent is served at a URL. Its `sidecar` is a client that sends the turn id.
    """

    async def run(agent, *scenarios, contract=(), others=(), settings=None, listen=0, **plan):
        async def serve(seen, writer):
            request = seen.json
            options = {"base_url": request["sidecar"], "headers": {"Failsoft-Turn": request["turn"]}}
            async with Handle(**options, verify=TLS, trust_env=False, timeout=httpx.Timeout(60)) as sidecar:
                answer = await agent(sidecar, request)
            await (answer if callable(answer) else reply(answer))(seen, writer)

        stock = {"tool": "stock", "upstream": {"url": tool.url}, "retry": {"backoff": "1ms"}} | dict(contract)
        folder = write_contracts(tmp_path / "contracts", [stock, *others], settings)
        file = tmp_path / "scenarios.yaml"
        file.write_text(json.dumps([{"query": "How many?"} | scenario for scenario in scenarios]))
        name = agent if isinstance(agent, str) else (await new_tool(serve)).url
        settings = Settings(folder, Address("127.0.0.1", listen))
        return await session.evaluate(session.Plan(file, settings, name, **plan), lambda *_: None)

    return run
