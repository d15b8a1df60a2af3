"""Runs the official MCP conformance suite against one server, directly and through a sidecar, and compares each check.

`make conformance`. It needs `npx` from Node 22 or later on PATH, and fails if any check comes out differently.
"""

import json
import re
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import contextmanager
from pathlib import Path

from tests.support import free_port
from tests.support.sidecar import as_process, write_contracts

SUITE = "@modelcontextprotocol/conformance@0.2.0-alpha.12"
REVISIONS = ("2025-11-25", "2026-07-28")


@contextmanager
def server():
    port = free_port()
    with subprocess.Popen([sys.executable, "-m", "tests.conformance.server", str(port)]) as process:
        try:
            while process.poll() is None:
                with socket.socket() as probe:
                    if probe.connect_ex(("127.0.0.1", port)) == 0:
                        break
                time.sleep(0.1)
            yield f"http://127.0.0.1:{port}/mcp"
        finally:
            process.terminate()


def run(url, revision, folder):
    """The statuses of each check, by scenario and id. The suite's notes, which judge nothing, are left out."""
    command = ["npx", "--yes", SUITE, "server", "--url", url, "--requirements", revision, "--output-dir", str(folder)]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    checks = {}
    for file in sorted(folder.glob("*/checks.json")):
        scenario = re.sub(r"^server-|-\d{4}-\d\d-\d\dT.*", "", file.parent.name)
        for check in json.loads(file.read_text()):
            if check["status"] != "INFO":
                checks.setdefault((scenario, check["id"]), []).append(check)
    if not checks:
        sys.exit(f"The suite gave no results. It needs Node 22 or later.\n{done.stderr[-2000:]}")
    return checks


def statuses(checks):
    return [check["status"] for check in checks or ()]


def tally(checks):
    counts = Counter(status.lower() for each in checks.values() for status in statuses(each))
    return ", ".join(f"{count} {status}" for status, count in counts.most_common())


def compare(revision, direct, through):
    """Prints both results, and returns how many checks differ."""
    differing = [key for key in sorted({*direct, *through}) if statuses(direct.get(key)) != statuses(through.get(key))]
    failing = sorted({key[0] for key, checks in direct.items() if "FAILURE" in statuses(checks)})
    print(f"{revision}: {len({scenario for scenario, _ in direct})} scenarios, {len(differing)} checks differ")
    print(f"  direct   {tally(direct)}\n  sidecar  {tally(through)}")
    print(f"  the server itself fails: {', '.join(failing) or 'nothing'}")
    for key in differing:
        said = [check.get("errorMessage") for check in through.get(key, ()) if check.get("errorMessage")]
        print(f"  {' '.join(key)}: {statuses(direct.get(key))} became {statuses(through.get(key))} {' '.join(said)}")
    return len(differing)


def main():
    if not shutil.which("npx"):
        sys.exit("The suite needs npx, from Node 22 or later, on PATH.")
    with tempfile.TemporaryDirectory() as name, server() as url:
        work, differing = Path(name), 0
        contract = {"tool": "everything", "protocol": "mcp", "upstream": {"url": url}}
        with as_process(write_contracts(work / "contracts", [contract])) as sidecar:
            for revision in REVISIONS:
                direct = run(url, revision, work / f"direct-{revision}")
                through = run(f"{sidecar.url}/mcp/everything", revision, work / f"sidecar-{revision}")
                differing += compare(revision, direct, through)
    sys.exit(1 if differing else 0)


main()
