"""Real sidecars for tests: on the test's own event loop, or as a process."""

import asyncio
import json
import os
import re
import ssl
import subprocess
import sys
import time
from contextlib import asynccontextmanager, contextmanager

import httpx
from prometheus_client.parser import text_string_to_metric_families

from failsoft.app import Address, Settings, running

TLS = ssl.create_default_context()
"""Made once: httpx would load the authorities anew for each client."""


def write_contracts(folder, contracts, agent=None):
    """Each contract is YAML text or a mapping."""
    folder.mkdir(parents=True, exist_ok=True)
    files = {f"{index}.yaml": contract for index, contract in enumerate(contracts)}
    for name, content in (files | ({"_agent.yaml": agent} if agent else {})).items():
        (folder / name).write_text(content if isinstance(content, str) else json.dumps(content, ensure_ascii=False))
    return folder


def samples(text):
    return [sample for family in text_string_to_metric_families(text) for sample in family.samples]


def metric(text, name, **labels):
    """The sum of the matching series, or `None` if there is none."""
    found = [s.value for s in samples(text) if s.name == name and labels.items() <= s.labels.items()]
    return sum(found) if found else None


class Handle(httpx.AsyncClient):
    """A client of one sidecar. `sidecar` is the `failsoft.app.Sidecar`, and `folder` holds its contracts."""

    async def call(self, target, method="GET", *, turn=None, conversation=None, headers=(), **options):
        """The envelope of a call to `/tools/{target}`."""
        ids = {"Failsoft-Turn": turn, "Failsoft-Conversation": conversation}
        sent = {name: value for name, value in ids.items() if value} | dict(headers)
        return (await self.request(method, f"/tools/{target}", headers=sent, **options)).json()

    async def close_turn(self, turn, degraded=None, **fields):
        return (await self.post(f"/v1/turns/{turn}/close", json={"degraded": degraded, **fields})).json()

    async def metric(self, name, **labels):
        return metric((await self.get("/metrics")).text, name, **labels)

    @property
    def url(self):
        return self.sidecar.url


@asynccontextmanager
async def in_loop(folder, env=None, **settings):
    settings = {"listen": Address("127.0.0.1", 0), "drain_timeout": 1} | settings
    async with (
        running(Settings(folder, **settings), {**os.environ, **(env or {})}) as sidecar,
        Handle(base_url=sidecar.url, verify=TLS, timeout=60, trust_env=False) as handle,
    ):
        handle.sidecar, handle.folder = sidecar, folder
        yield handle


class Process(subprocess.Popen):
    """`failsoft serve`, with its `url` and its `log`."""

    def log(self):
        return [json.loads(line) for line in self.output.read_text().splitlines(keepends=True) if line.endswith("\n")]


@contextmanager
def as_process(folder, *options, env=None, command=(sys.executable, "-m", "failsoft"), cwd=None):
    output = folder.parent / f"{folder.name}-{time.monotonic_ns()}.log"
    arguments = [*command, "serve", str(folder), "--listen", "127.0.0.1:0", *options]
    with output.open("w") as out, Process(arguments, stdout=out, env={**os.environ, **(env or {})}, cwd=cwd) as process:
        process.output = output
        try:
            while not (found := re.search(r"tools at (http://[\w.:]+)", output.read_text())):
                assert process.poll() is None, "the sidecar did not start"
                time.sleep(0.02)
            process.url = found[1]
            yield process
        finally:
            process.terminate()


async def raw_request(url, request):
    """The answer to bytes that no HTTP client would send. They should ask for `Connection: close`."""
    reader, writer = await asyncio.open_connection("127.0.0.1", httpx.URL(url).port)
    try:
        writer.write(request)
        return await reader.read()
    finally:
        writer.close()
