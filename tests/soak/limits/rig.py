"""A sidecar under a memory cap, before one server that answers as each trial tells it to."""

import json
import os
import resource
import subprocess
import sys
import tempfile
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path

from aiohttp import web

from tests.soak.callers import client, tool_call
from tests.soak.run import sidecar
from tests.soak.tools import Port
from tests.support.sidecar import metric, write_contracts

MIB = 1 << 20
CAP = 768 * MIB
"""Of address space, which is more than the resident memory."""
QUICKLY = 2
"""Seconds of the sidecar's CPU for one refusal. Unlike the clock, that does not depend on how busy the machine is."""
CONVERSATIONS = 100
"""The one limit that is not at its default, which would take 330,000 turns to pass."""
_CONTRACTS = {
    "plain": {},
    "checked": {"request": {"schema": {"type": "object", "additionalProperties": {"$ref": "#"}}}},
    "raw": {"format": "raw"},
    "cached": {"failures": {"default": {"severity": "disclose", "do": ["cache"]}}},
    "desk": {"protocol": "mcp", "effect": "read"},
}
_AGENT = {
    "defaults": {"deadline": "2m", "retry": {"attempts": 1}, "breaker": {"failures": 1_000_000}},
    "budget": {"turns": 2, "cost": 2, "do": ["refuse"]},
}


def cap_holds():
    script = f"import resource; resource.setrlimit(resource.RLIMIT_AS, ({CAP}, {CAP})); bytearray({CAP})"
    return b"MemoryError" in subprocess.run([sys.executable, "-c", script], capture_output=True).stderr


async def healthy(_request):
    return web.json_response({"qty": 7})


class Rig:
    def __init__(self):
        self.answer = healthy
        self.visits, self.slowest = 0, 0

    async def handle(self, request):
        self.visits += 1
        return await self.answer(request)

    async def ask(self, method, path, **options):
        """The HTTP status, and the body as JSON."""
        async with self.http.request(method, self.process.url + path, **options) as response:
            body = await response.read()
            assert response.status != 500, f"{method} {path} got 500"
            return response.status, json.loads(body.rpartition(b"data: ")[2] if body[:1] != b"{" else body)

    async def call(self, tool, path="", method="GET", **options):
        """The envelope, through whichever door the tool is behind."""
        if tool != "desk":
            return (await self.ask(method, f"/tools/{tool}{path}", **options))[1]
        headers, message = tool_call("lookup", {}, session=options.get("session"))
        _, reply = await self.ask("POST", "/mcp/desk", json=message, headers=headers)
        return reply["result"]["_meta"]["failsoft/envelope"]

    async def metric(self, name, **labels):
        async with self.http.get(f"{self.process.url}/metrics") as response:
            return metric(await response.text(), name, **labels)

    async def is_healthy(self):
        self.answer = healthy
        same((await self.call("plain")).get("data"), {"qty": 7}, "the next healthy call")

    @contextmanager
    def quickly(self):
        began = self._cpu()
        yield
        self.slowest = max(self.slowest, self._cpu() - began)
        assert self.slowest < QUICKLY, f"a refusal took {self.slowest:.1f} s of CPU"

    def _cpu(self):
        user, system = Path(f"/proc/{self.process.pid}/stat").read_text().rpartition(")")[2].split()[11:13]
        return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")

    async def fails_as(self, reason, tool):
        with self.quickly():
            same((await self.call(tool)).get("failure", {}).get("reason"), reason, f"{tool}'s reason")

    async def turns_away(self, statuses, method, path, **options):
        visits = self.visits
        with self.quickly():
            status, body = await self.ask(method, path, **options)
        assert status in statuses, f"{method} {path[:40]} got {status}, not {statuses}: {str(body)[:150]}"
        same(self.visits, visits, "the tool's visits")


def same(found, expected, what):
    assert found == expected, f"{what}: {found}, not {expected}"


@asynccontextmanager
async def rigged():
    rig = Rig()
    async with Port(rig.handle) as port, client() as rig.http:
        upstream = {"url": port.url, "timeout": "100s"}
        contracts = [{"tool": tool, "upstream": upstream, **contract} for tool, contract in _CONTRACTS.items()]
        # glibc reserves 64 MiB of address space for each thread's arena, which the cap would count though it is unused.
        env = {"MALLOC_ARENA_MAX": "1", "FAILSOFT_MAX_CONVERSATIONS": str(CONVERSATIONS)}
        with (
            tempfile.TemporaryDirectory(prefix="soak-") as home,
            sidecar(write_contracts(Path(home, "c"), contracts, _AGENT), env=env) as rig.process,
        ):
            resource.prlimit(rig.process.pid, resource.RLIMIT_AS, (CAP, CAP))
            yield rig
