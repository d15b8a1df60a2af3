import asyncio
import signal
import socket

import httpx
import pytest
from typer.testing import CliRunner

from failsoft.cli import app
from tests.support import free_port, until
from tests.support.sidecar import TLS, as_process, write_contracts
from tests.support.tool import reply


async def test_it_logs_each_call_without_its_contents_and_drains_on_sigterm(tmp_path, tool):
    async def when_released(seen, writer):
        await release.wait()
        await reply({"private": "reply"})(seen, writer)

    release, ops = asyncio.Event(), f"127.0.0.1:{free_port()}"
    tool.script(reply({"message": "private words"}, 400), when_released)
    contract = {"tool": "stock", "upstream": {"url": tool.url, "headers": {"Authorization": "${TOKEN}"}}}
    env = {"TOKEN": "private-secret", "FAILSOFT_OPS_LISTEN": ops, "FAILSOFT_TOKEN": "private-token\n"}
    headers = {"Failsoft-Token": "private-token", "Failsoft-Turn": 'a"b'}
    with as_process(write_contracts(tmp_path / "contracts", [contract]), env=env) as process:
        async with httpx.AsyncClient(base_url=process.url, headers=headers, verify=TLS, timeout=60) as client:

            async def draining():
                return (await client.get(f"http://{ops}/readyz")).status_code == 503

            await client.get("/tools/stock/private?q=private")
            call = asyncio.create_task(client.post("/tools/stock", content="private"))
            await until(lambda: len(tool.seen) == 2)
            process.send_signal(signal.SIGTERM)
            await until(draining)
            release.set()
            assert (await call).json()["status"] == "ok"
        await until(lambda: process.poll() is not None)
    calls = [(line["status"], line.get("reason"), line["turn"]) for line in process.log() if line["event"] == "call"]
    assert (process.returncode, calls) == (0, [("rejected", "invalid_request", 'a"b'), ("ok", None, 'a"b')])
    assert "private" not in process.output.read_text()


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--listen", "8700"], "HOST:PORT"),
        (["--listen", "0.0.0.0:0"], "FAILSOFT_TOKEN"),
        (["--listen", "127.0.0.1:{taken}"], "already in use"),
        (["--turn-timeout", "300"], "duration"),
        (["--cache-size", "lots"], "size"),
        (["--store", "postgres://db"], "--store"),
    ],
)
def test_a_bad_option_ends_it_with_the_cause(tmp_path, options, words):
    folder = write_contracts(tmp_path, [{"tool": "stock", "upstream": {"url": "http://localhost:1"}}])
    with socket.create_server(("127.0.0.1", 0)) as taken:
        arguments = [option.format(taken=taken.getsockname()[1]) for option in options]
        result = CliRunner().invoke(app, ["serve", str(folder), *arguments])
    assert (result.exit_code != 0, type(result.exception)) == (True, SystemExit)
    assert words in result.stderr


def test_a_broken_contract_ends_it_with_file_and_line(tmp_path):
    folder = write_contracts(tmp_path, ["tool: stock\nupstream:\n  url: ${NOT_SET_ANYWHERE}\n"])
    result = CliRunner().invoke(app, ["serve", str(folder)])
    assert (result.exit_code, type(result.exception)) == (1, SystemExit)
    assert "0.yaml:3" in result.stderr
