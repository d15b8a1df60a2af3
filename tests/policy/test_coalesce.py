import asyncio

from tests.support.virtual import GOOD, HANGS, Rig, Says, virtual

SLOW = Says(lambda call: {"for": call.headers.get("authorization")}, after=2)


@virtual
async def test_identical_reads_share_a_request_and_other_callers_do_not():
    rig = Rig(coalesce=True)
    rig.tool.script(SLOW)
    envelopes = await asyncio.gather(*(rig.call(headers={"authorization": who}) for who in "abababab"))
    assert [envelope["data"]["for"] for envelope in envelopes] == [*"abababab"]
    assert len(rig.tool.seen) == 2


@virtual
async def test_the_first_callers_deadline_is_not_the_seconds():
    rig = Rig(coalesce=True)
    rig.tool.script(SLOW)
    envelopes = await asyncio.gather(rig.call(deadline=1), rig.call())
    assert ([envelope["status"] for envelope in envelopes], len(rig.tool.seen)) == (["refused", "ok"], 1)


@virtual
async def test_a_retry_does_not_rejoin_the_request_that_hangs():
    rig = Rig(coalesce=True)
    rig.tool.script(HANGS, GOOD)
    first = asyncio.create_task(rig.call())
    await asyncio.sleep(5)
    assert [envelope["status"] for envelope in await asyncio.gather(first, rig.call())] == ["ok", "ok"]


@virtual
async def test_a_read_after_a_write_does_not_join_one_from_before_it():
    rig = Rig(coalesce=True)
    rig.tool.script(Says({"qty": 7}, after=5), GOOD, Says({"qty": 6}))
    before = asyncio.create_task(rig.call())
    await asyncio.sleep(1)
    await rig.call("POST")
    assert ((await rig.call())["data"], (await before)["data"]) == ({"qty": 6}, {"qty": 7})


@virtual
async def test_writes_never_share():
    rig = Rig(coalesce=True)
    await asyncio.gather(rig.call("POST"), rig.call("POST"))
    assert len(rig.tool.seen) == 2


@virtual
async def test_a_hedge_races_the_shared_request():
    rig = Rig(coalesce=True, retry={"hedge_after": "100ms"})
    rig.tool.script(HANGS, GOOD)
    assert (await rig.call())["meta"]["elapsed_ms"] == 110
