import asyncio

import pytest

from tests.support.virtual import DROPS, GOOD, HANGS, REFUSES, Rig, Says, virtual

BAD, MISSING = Says({"message": "No such column."}, 400), Says(status=404)


def ending(envelope):
    return envelope["failure"]["reason"], envelope["failure"]["next"]


@virtual
async def test_a_doubtful_write_repeated_in_its_turn_is_held_back_with_the_same_answer():
    rig = Rig()
    rig.tool.script(DROPS, GOOD)
    first, *repeats = [await rig.call("POST", body=b"refund", turn="t") for _ in range(3)]
    assert [envelope["failure"] for envelope in repeats] == [first["failure"]] * 2
    assert len(rig.tool.seen) == 1
    assert (await rig.call("POST", body=b"other", turn="t"))["status"] == "ok"
    assert (await rig.call("POST", body=b"refund", turn="next"))["status"] == "ok"


@virtual
async def test_so_is_one_that_its_caller_gave_up_on():
    rig = Rig()
    rig.tool.script(HANGS, GOOD)
    await rig.abandon(1, "POST", turn="t")
    assert (await rig.call("POST", turn="t"))["failure"]["write"] == "unknown"
    assert len(rig.tool.seen) == 1


@virtual
async def test_with_a_key_it_is_sent_under_the_same_one_until_a_success_clears_the_doubt():
    rig = Rig(idempotency_header="key", retry={"attempts": 1})
    rig.tool.script(DROPS, REFUSES, GOOD)
    envelopes = [await rig.call("POST", turn="t", headers={"key": key}) for key in "abcd"]
    assert [envelope.get("failure", {}).get("write") for envelope in envelopes] == ["unknown", "unknown", None, None]
    assert [seen.added["key"] for seen in rig.tool.seen] == ["a", "a", "d"]
    assert await rig.disclosure("t") == "clean"


@virtual
async def test_a_call_rejected_three_times_is_a_loop_and_is_not_sent():
    rig = Rig()
    rig.tool.script(MISSING)
    endings = [ending(await rig.call(turn="t")) for _ in range(5)]
    assert endings == [("not_found", "revise_call")] * 3 + [("loop", "backtrack")] * 2
    assert len(rig.tool.seen) == 3
    assert ending(await rig.call(turn="next"))[0] == "not_found"


@virtual
async def test_other_calls_in_between_do_not_hide_a_loop():
    rig = Rig()
    rig.tool.script(MISSING)
    reasons = [ending(await rig.call(turn="t", query=query))[0] for query in "abababab"]
    assert reasons == ["not_found"] * 6 + ["loop"] * 2


@virtual
async def test_a_write_may_have_made_the_call_right():
    rig = Rig()
    rig.tool.script(MISSING, MISSING, MISSING, GOOD)
    await rig.statuses(3, turn="t")
    await rig.call("PUT", turn="t")
    assert await rig.statuses(1, turn="t") == ["ok"]


@virtual
async def test_a_third_invalid_request_running_says_backtrack():
    rig = Rig()
    rig.tool.script(BAD, BAD, GOOD, BAD)
    steps = [(await rig.call(turn="t", query=str(n))).get("failure", {}).get("next") for n in range(6)]
    assert steps == ["revise_call", "revise_call", None, "revise_call", "revise_call", "backtrack"]


@virtual
async def test_arguments_that_do_not_fit_the_schema_never_reach_the_tool():
    rig = Rig(request={"schema": {"type": "object", "required": ["sku"]}})
    bad, good = await asyncio.gather(rig.call(query="q=1"), rig.call(query="sku=1"))
    assert (bad["status"], good["status"], len(rig.tool.seen)) == ("rejected", "ok", 1)
    assert "sku" in bad["failure"]["detail"]


@pytest.mark.parametrize(
    ("name", "held"),
    [("x-idempotency-key", True), ("paypal-request-id", True), ("x-amz-date", True), ("stripe-account", False)],
)
@virtual
async def test_a_new_nonce_or_another_order_of_parameters_does_not_make_it_another_write(name, held):
    rig = Rig()
    rig.tool.script(DROPS)
    for value, query in (("1", "a=1&b=2"), ("2", "b=2&a=1")):
        await rig.call("POST", turn="t", query=query, headers={name: value})
    assert len(rig.tool.seen) == (1 if held else 2)
