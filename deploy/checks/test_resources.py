"""The sidecar's requests and limit, against what a process really uses. `make check-deploy ARGS=-s` prints that."""

import asyncio
import sys

import aiohttp
import pytest
from pydantic import ByteSize, TypeAdapter

from tests.deploy.files import KUBERNETES, read
from tests.support.sidecar import as_process, metric, write_contracts
from tests.support.tool import Tool, reply

(SIDECAR,) = read(KUBERNETES / "components/sidecar/sidecar.yaml")["spec"]["template"]["spec"]["initContainers"]
CALLERS = 16


def mebibytes(kind):
    return TypeAdapter(ByteSize).validate_python(SIDECAR["resources"][kind]["memory"] + "B") / 2**20


def rows(kilobytes):
    return reply([{"id": number, "text": "x" * 75} for number in range(10 * kilobytes)])


@pytest.mark.skipif(sys.platform != "linux", reason="NOT RUN: a process's memory is exported on Linux only")
async def test_light_use_fits_the_request_and_full_stores_fit_the_limit(tmp_path):
    async def usage():
        async with session.get("/metrics") as response:
            text = await response.text()
        return metric(text, "process_resident_memory_bytes") / 2**20, metric(text, "process_cpu_seconds_total")

    async def phase(name, count, request):
        async def caller(first):
            for number in range(first, count, CALLERS):
                async with request(number) as response:
                    await response.read()
                    assert response.headers.get("failsoft-status", "ok") == "ok"

        _, before = await usage()
        await asyncio.gather(*map(caller, range(CALLERS)))
        memory, after = await usage()
        print(f"\n{name}: {memory:.0f} MiB, {1000 * (after - before) / count:.2f} ms of CPU each", end="")
        return memory

    def call(query, turn=None):
        return session.get(f"/tools/stock?{query}", headers={"Failsoft-Turn": turn} if turn else {})

    def checkpoint(number):
        messages = [{"role": "user", "content": f"{number} " + "word " * 20_000}]
        return session.post(f"/v1/conversations/c{number}/checkpoints", json={"messages": messages})

    tool = await Tool(rows(1)).start()
    contract = {"tool": "stock", "upstream": {"url": tool.url}, "failures": {"default": {"do": ["retry", "cache"]}}}
    with as_process(write_contracts(tmp_path / "contracts", [contract])) as sidecar:
        async with aiohttp.ClientSession(sidecar.url, raise_for_status=True) as session:
            light = await phase("1,000 turns of one 1 kB call", 1000, lambda number: call(number, f"a{number}"))
            await phase("10,000 more", 10_000, lambda number: call(number, f"b{number}"))
            tool.script(rows(100))
            await phase("2,000 replies of 100 kB", 2000, call)
            full = await phase("1,000 checkpoints of 100 kB", 1000, checkpoint)
    await tool.stop()
    assert light < mebibytes("requests")
    assert full < mebibytes("limits") * 3 / 4  # the rest is for replies in flight
