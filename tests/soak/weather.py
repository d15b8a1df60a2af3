"""What is done to the sidecars while they work: reloads, tools that go down, and Redis frozen and killed.

It keeps pace with the calls, not the clock, so that a slow machine meets as much of it as a fast one.
"""

import asyncio
import random
import time

from tests.soak.contracts import TOOLS, contracts
from tests.soak.records import Event
from tests.support import until
from tests.support.sidecar import write_contracts

_ROUND = 20_000
"""Calls in which each kind of thing happens once."""


class Weather:
    def __init__(self, seed, records, folder, tools, redis, read):
        """`read` gives each replica's `Reading`."""
        self._dice = random.Random(f"{seed} weather")
        self._records, self._folder, self._tools, self._redis, self._read = records, folder, tools, redis, read
        self._edition = 0

    async def blow(self, calls):
        rounds = max(calls // _ROUND, 1)
        tools = {f"{tool} down": lambda tool=tool: self._tool_down(tool) for tool in TOOLS}
        await asyncio.gather(
            self._spread(calls, rounds, {"Redis frozen": self._freeze, "Redis killed": self._kill}),
            self._spread(calls, rounds, {"bad reload": self._bad_reload, "good reload": self._good_reload}, 0.2),
            self._spread(calls, rounds, tools | {"MCP sessions forgotten": self._forget}),
        )

    async def _spread(self, calls, rounds, acts, lead=0.5):
        for index, (kind, act) in enumerate([*acts.items()] * rounds):
            due = calls * (index + lead) / (len(acts) * rounds)
            await until(lambda due=due: len(self._records.calls) >= due, None)
            began = time.time()
            await act()
            self._records.events.append(Event(kind, began, time.time()))

    async def _a_while(self):
        await asyncio.sleep(self._dice.uniform(0.5, 1.5))

    async def _freeze(self):
        self._redis.freeze()
        await self._a_while()
        self._redis.thaw()

    async def _kill(self):
        await asyncio.to_thread(self._redis.kill)
        await self._a_while()
        await asyncio.to_thread(self._redis.start)

    async def _tool_down(self, tool):
        self._tools.ports[tool].down()
        await self._a_while()
        await self._tools.ports[tool].up()

    async def _forget(self):
        self._tools.sessions.clear()

    async def _bad_reload(self):
        await self._reload("failed", ["tool: stock\nupstream: {url: [unclosed"])

    async def _good_reload(self):
        self._edition += 1
        await self._reload("ok", contracts(self._tools.urls, self._edition))

    async def _reload(self, result, files):
        async def counts():
            return [reading.total("failsoft_reloads_total", result=result) for reading in await self._read()]

        async def noticed():
            await asyncio.sleep(0.3)
            return all(now > then for now, then in zip(await counts(), before, strict=True))

        before = await counts()
        write_contracts(self._folder, files)
        await until(noticed, 60)
