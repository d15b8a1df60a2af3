"""Starts the subjects, loads them with wrk on loopback, and reads their CPU and memory from /proc.

A subject has the first core to itself. wrk, the tools and Redis share the rest.
"""

import json
import os
import re
import subprocess
import sys
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from statistics import median
from uuid import uuid4

from tests.bench.tools import catalogue
from tests.support import free_port, need
from tests.support.servers import nginx, started
from tests.support.sidecar import write_contracts

SIZES = {"1KB": 1024, "100KB": 10**5, "1MB": 10**6, "10MB": 10**7}
_CORES = sorted(os.sched_getaffinity(0))


@dataclass
class Subject:
    url: str
    pid: int | None = None
    expect: str = "AB-000000"
    tools: int = 1
    turns: int = 4
    """Calls in each turn, or 0 for no turn ids."""
    flaky: bool = False
    """Its failures only go uncounted."""

    def cpu(self):
        fields = Path(f"/proc/{self.pid}/stat").read_text().rpartition(")")[2].split() if self.pid else [0] * 13
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    def megabytes(self, field="VmRSS"):
        return int(re.search(rf"{field}:\s+(\d+)", Path(f"/proc/{self.pid}/status").read_text())[1]) * 1024 / 1e6


@dataclass
class Figures:
    calls: int
    rate: float
    cpu: float
    """Microseconds for each call."""
    p50: float
    p99: float
    runs: Sequence["Figures"] = ()
    """Those that these are the medians of."""

    def over(self, other, field):
        """The median of the ratios within each round, which a slow spell of the machine moves least."""
        return median(getattr(a, field) / getattr(b, field) for a, b in zip(self.runs, other.runs, strict=True))


class Rig(ExitStack):
    def __init__(self, folder, seconds, rounds):
        super().__init__()
        self.folder, self.seconds, self.rounds, self._numbers = folder, seconds, rounds, count()
        os.sched_setaffinity(0, _CORES[1:] or _CORES)
        folder.mkdir(exist_ok=True)

    def _place(self):
        (place := self.folder / f"subject-{next(self._numbers)}").mkdir()
        return place

    def _subject(self, process, url, **fields):
        for thread in Path(f"/proc/{process.pid}/task").iterdir():
            os.sched_setaffinity(int(thread.name), _CORES[:1])
        return Subject(url, process.pid, **fields)

    def files(self):
        """The fast tool: `/1KB/anything` and so on."""
        port = free_port()
        for name, size in SIZES.items():
            (self.folder / name).write_bytes(catalogue(size))
        locations = [f"location /{name}/ {{ root {self.folder}; try_files /{name} =404; }}" for name in SIZES]
        self.enter_context(nginx(self._place(), port, " ".join(locations), "keepalive_requests 9999999; sendfile on;"))
        return f"http://127.0.0.1:{port}"

    def tools(self):
        """The others: `/slow`, `/tail` and `/mcp`."""
        port = free_port()
        self.enter_context(started([sys.executable, "-m", "tests.bench.peers", "tool", str(port)], port))
        return f"http://127.0.0.1:{port}"

    def peer(self, kind, upstream):
        port = free_port()
        process = self.enter_context(
            started([sys.executable, "-m", "tests.bench.peers", kind, str(port), upstream], port)
        )
        return self._subject(process, f"http://127.0.0.1:{port}/{'mcp' if kind == 'fastmcp' else 'relay'}")

    def nginx(self, upstream):
        port, (_, _, host, path) = free_port(), upstream.split("/")
        pool = f"upstream tool {{ server {host}; keepalive 512; }} keepalive_requests 9999999;"
        location = (
            f"location / {{ proxy_pass http://tool/{path}/; proxy_http_version 1.1; proxy_set_header Connection ''; }}"
        )
        return self._subject(
            self.enter_context(nginx(self._place(), port, location, pool)), f"http://127.0.0.1:{port}/relay"
        )

    def sidecar(self, upstream, *options, tools=1, **keys):
        """As users run it: a credential to redact, a copy kept of every reply, and the log written to a file."""
        place, port = self._place(), free_port()
        contract = {
            "upstream": {"url": upstream, "headers": {"X-Api-Key": "${BENCH_KEY}"}},
            "failures": {"default": {"do": ["retry", "cache"]}},
        }
        folder = write_contracts(place, [{"tool": f"t{number}", **contract, **keys} for number in range(tools)])
        command = [sys.executable, "-m", "failsoft", "serve", str(folder), "--listen", f"127.0.0.1:{port}", *options]
        log = self.enter_context((place / "log").open("w"))
        process = self.enter_context(
            started(command, port, stdout=log, env={**os.environ, "BENCH_KEY": "a-long-secret"})
        )
        if keys.get("protocol") == "mcp":
            return self._subject(process, f"http://127.0.0.1:{port}/mcp/t0")
        return self._subject(process, f"http://127.0.0.1:{port}/tools/tTOOL", expect='{"status":"ok"', tools=tools)

    def load(self, subject, callers, *, seconds=None, paths=1000, kind="http"):
        """One run of wrk. Any reply that is not a success ends the benchmark."""
        script = [subject.expect, paths, subject.tools, subject.turns, kind, uuid4().hex[:20]]
        options = ["-t1", f"-c{callers}", f"-d{seconds or self.seconds}s", "--timeout", "60s"]
        command = [
            need("wrk"),
            *options,
            "-s",
            Path(__file__).with_name("load.lua"),
            subject.url,
            "--",
            *map(str, script),
        ]
        before = subject.cpu()
        run = json.loads(subprocess.run(command, check=True, capture_output=True).stdout.splitlines()[-1])
        if (run["bad"] and not subject.flaky) or not run["good"]:
            raise SystemExit(f"{subject.url}: {run['bad']} bad replies and {run['good']} good ones")
        cpu = (subject.cpu() - before) / run["good"] * 1e6
        return Figures(run["good"], run["good"] / run["seconds"], cpu, run["p50"], run["p99"])

    def compare(self, subjects, callers, rounds=None, **options):
        """Medians by name. After a warm-up the subjects take turns, so that a slow spell hits them all."""
        runs = {name: [] for name in subjects}
        for _ in range(1 + (rounds or self.rounds)):
            for name, subject in subjects.items():
                runs[name].append(self.load(subject, callers, **options))
        return {name: _medians(each[1:]) for name, each in runs.items()}


def _medians(runs):
    return Figures(
        *(median(getattr(run, name) for run in runs) for name in ("calls", "rate", "cpu", "p50", "p99")), runs
    )
