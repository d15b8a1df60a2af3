import asyncio

from tests.support import until
from tests.support.sidecar import in_loop
from tests.support.tool import reply


def contract(name, tool):
    return f"tool: {name}\nupstream: {{url: '{tool.url}'}}\n"


async def tools(sidecar):
    return [state["tool"] for state in (await sidecar.get("/v1/tools")).json()]


async def test_a_bad_edit_keeps_the_old_contracts_and_says_so_until_it_is_mended(front, tool, caplog):
    sidecar = await front()
    added = sidecar.folder / "price.yml"
    added.write_text(contract("price", tool) + "dedline: 5s\n")
    await until(lambda: sidecar.metric("failsoft_reloads_total", result="failed"))
    assert (await tools(sidecar), await sidecar.metric("failsoft_reload_ok")) == (["stock"], 0)
    assert "price.yml:3" in caplog.text
    added.write_text(contract("price", tool))
    await until(lambda: sidecar.metric("failsoft_reload_ok"))
    assert (await sidecar.call("price"))["status"] == "ok"


async def test_a_config_maps_symlink_swap_reloads_and_a_call_under_way_finishes(tmp_path, tool):
    def publish(version, name):
        (tmp_path / version).mkdir()
        (tmp_path / version / "tool.yaml").write_text(contract(name, tool))
        (tmp_path / "..data_tmp").symlink_to(version)
        (tmp_path / "..data_tmp").replace(tmp_path / "..data")

    async def when_released(seen, writer):
        await release.wait()
        await reply({"qty": 7})(seen, writer)

    release = asyncio.Event()
    tool.script(when_released)
    publish("..2026_01", "old")
    (tmp_path / "tool.yaml").symlink_to("..data/tool.yaml")
    async with in_loop(tmp_path) as sidecar:
        call = asyncio.create_task(sidecar.call("old"))
        await until(lambda: tool.seen)
        publish("..2026_02", "new")
        await until(lambda: sidecar.metric("failsoft_reloads_total"))
        release.set()
        assert (await tools(sidecar), (await call)["status"]) == (["new"], "ok")
