"""schemathesis on `/v1`. It runs from an environment of its own, so that its pins can't move the project's."""

import asyncio
import sys
import tempfile
from pathlib import Path

from tests.soak.callers import client
from tests.soak.run import sidecar
from tests.support import free_port
from tests.support.sidecar import write_contracts

_SCHEMATHESIS = Path(sys.executable).with_name("uv"), "tool", "run", "--quiet", "schemathesis==4.32.5"
_CONFIG = Path(__file__).with_name("schemathesis.toml")


async def fuzz(options):
    with tempfile.TemporaryDirectory(prefix="soak-") as home:
        contract = {"tool": "stock", "upstream": {"url": f"http://127.0.0.1:{free_port()}"}}
        with sidecar(write_contracts(Path(home, "contracts"), [contract]), "--allow-faults") as process:
            arguments = "--config-file", _CONFIG, "run", f"{process.url}/openapi.json", "--seed", str(options.seed)
            arguments += "--include-path-regex", "^/v1/", "--no-color"
            fuzzer = await asyncio.create_subprocess_exec(*_SCHEMATHESIS, *arguments, cwd=home)
            try:
                await asyncio.wait_for(fuzzer.wait(), 900)
            finally:
                if fuzzer.returncode is None:
                    fuzzer.terminate()
            async with client() as http, http.get(f"{process.url}/readyz") as ready:
                errors = [line["message"] for line in process.log() if line["level"] == "error"]
                for error in errors[:5]:
                    print("FAILED: the sidecar logged", error)
                return fuzzer.returncode == 0 and ready.ok and not errors
