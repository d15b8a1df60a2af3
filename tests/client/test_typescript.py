"""examples/typescript and its page: type-checked, and run with Node."""

import asyncio
import json
import os
import re
import shutil
import subprocess

import httpx
import pytest

from tests.client.support import counted, examples, output
from tests.support import ROOT, need, until
from tests.support.sidecar import TLS
from tests.support.tool import reply


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("typescript")
    skipped = shutil.ignore_patterns("node_modules", "dist")
    shutil.copytree(ROOT / "examples" / "typescript", folder, ignore=skipped, dirs_exist_ok=True)
    (folder / "page.ts").write_text(*examples("TypeScript", "ts"))
    for command in (["install", "--prefer-offline", "--no-audit", "--no-fund"], ["run", "build"]):
        subprocess.run([need("npm"), *command], cwd=folder, check=True)
    return folder / "dist"


@pytest.fixture
async def start(built, stack):
    async def start(sidecar):
        """A user of the example's server."""
        env = os.environ | {"PORT": "0", "FAILSOFT_URL": sidecar}
        node = stack.enter_context(
            subprocess.Popen([need("node"), built / "server.js"], stdout=subprocess.PIPE, env=env)
        )
        stack.callback(node.kill)
        url = httpx.URL((await asyncio.to_thread(node.stdout.readline)).decode().strip())
        user = httpx.AsyncClient(base_url=f"http://127.0.0.1:{url.port}", params=url.params, verify=TLS, timeout=30)
        return await stack.enter_async_context(user)

    return start


def last_flag(stream):
    return json.loads(re.search(r"event: degraded\ndata: (.*)\n\n\Z", stream)[1])["degraded"]


def timeless(text):
    return re.sub(r"\d{4}-[\d-]+T[\d:]+Z", "", text).strip()


async def test_the_stream_ends_with_the_flag_as_the_page_shows(demo, start, built):
    user = await start(demo.url)
    assert last_flag((await user.get("/chat")).text) is None
    demo.shop.troubles["stock"] = "down"
    assert timeless((await user.get("/chat")).text).endswith(timeless(*examples("TypeScript", "text")))
    answer = json.loads(await output(need("node"), built / "page.js"))
    assert (answer["qty"], answer["degraded"]["missing_tools"]) == (7, ["inventory"])
    assert await counted(demo, 3) == {"clean": 1, "disclosed": 2}


async def test_a_user_who_leaves_mid_stream_was_not_told(serve, tool, start):
    left = asyncio.Event()

    async def fail_later(seen, writer):
        await left.wait()
        await reply(status=503)(seen, writer)

    tool.script(fail_later)
    sidecar = await serve({"tool": "inventory", "upstream": {"url": tool.url}, "retry": {"attempts": 1}})
    async with (await start(sidecar.url)).stream("GET", "/chat"):
        await until(lambda: tool.seen)
    left.set()
    assert await counted(sidecar) == {"undisclosed": 1}


async def test_without_a_sidecar_the_user_is_still_answered_and_told(nowhere, start):
    stream = (await (await start(nowhere)).get("/chat")).text
    assert "I can't say." in stream
    assert last_flag(stream)["reasons"] == {"inventory": "unavailable"}
