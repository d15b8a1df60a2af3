import asyncio
from itertools import pairwise

import pytest

from tests.support.virtual import BROKEN, DOWN, DROPS, GOOD, HANGS, REFUSES, Rig, Says, now, virtual

LIMITED = Says(status=429)


@virtual
async def test_a_mended_blip_is_simply_ok():
    rig = Rig()
    rig.tool.script(DOWN, GOOD)
    envelope = await rig.call()
    assert envelope.keys() == {"status", "tool", "degraded", "data", "meta"}
    assert (envelope["status"], envelope["degraded"], envelope["meta"]["attempts"]) == ("ok", None, 2)


@virtual
async def test_waits_double_and_are_jittered():
    rig = Rig(retry={"attempts": 4, "backoff": "1s"})
    rig.tool.script(Says(status=503, after=0))
    await rig.call()
    shares = [(later - earlier) / 2**index for index, (earlier, later) in enumerate(pairwise(rig.tool.times))]
    assert len(set(shares)) == 3
    assert all(0.5 <= share <= 1 for share in shares)


@pytest.mark.parametrize(
    "step", [Says(status=401), Says(status=404), Says(status=422), Says({"error": "It broke."}), Says()]
)
@virtual
async def test_what_waiting_cannot_mend_is_not_retried(step):
    rig = Rig()
    rig.tool.script(step)
    assert (await rig.call())["meta"]["attempts"] == 1


@virtual
async def test_the_row_is_that_of_the_latest_failure():
    rig = Rig(failures={"server_error": {"severity": "fatal", "do": []}})
    rig.tool.script(DOWN, BROKEN, GOOD)
    envelope = await rig.call()
    assert (envelope["failure"]["reason"], envelope["failure"]["next"]) == ("server_error", "stop")


@virtual
async def test_it_waits_as_long_as_the_tool_asks():
    rig = Rig()
    rig.tool.script(Says(status=429, headers={"retry-after": "7"}), GOOD)
    assert (await rig.call())["status"] == "ok"
    assert 7 <= rig.tool.times[1] < 7.2


@virtual
async def test_a_wait_that_does_not_fit_is_passed_on_at_once():
    rig = Rig()
    rig.tool.script(Says(status=429, headers={"retry-after": "45"}))
    assert (await rig.call())["failure"]["retry_after_s"] == 45
    assert now() < 0.1


@virtual
async def test_attempts_leave_a_fifth_of_the_deadline_to_a_fallback():
    failures = {"default": {"do": ["retry", "fallback"]}}
    rig = Rig({"tool": "spare"}, deadline="10s", fallback={"tool": "spare"}, failures=failures)
    rig.tool.script(HANGS)
    rig["spare"].script(Says({"qty": 1}, after=1.5))
    assert (await rig.call())["data"] == {"qty": 1}
    assert rig["spare"].times == [pytest.approx(8)]


@virtual
async def test_a_callers_deadline_tightens_but_never_loosens():
    rig = Rig(deadline="5s")
    rig.tool.script(HANGS)
    assert [(await rig.call(deadline=asked))["meta"]["elapsed_ms"] for asked in (1, 100)] == [950, 4750]


@virtual
async def test_the_budget_keeps_retries_to_a_fifth_of_a_storm():
    rig = Rig(limits={"in_flight": 5000})
    rig.tool.script(LIMITED)
    await asyncio.gather(*(rig.call() for _ in range(2000)))
    assert len(rig.tool.seen) == 2000 + 400 + 100


@pytest.mark.parametrize("first", [REFUSES, LIMITED])
@virtual
async def test_a_write_that_provably_did_nothing_is_resent(first):
    rig = Rig()
    rig.tool.script(first, GOOD)
    assert (await rig.call("POST"))["status"] == "ok"


@pytest.mark.parametrize(
    "first",
    [
        HANGS,
        DROPS,
        DOWN,
        BROKEN,
        Says(b'{"id": '),
        Says(status=429, redirects=(303,)),
        Says(status=404, redirects=(302,)),
        Says({"error": "The receipt could not be sent."}, 201),
        Says(status=499),
    ],
)
@virtual
async def test_a_write_that_may_have_happened_is_unknown_and_not_resent(first):
    rig = Rig()
    rig.tool.script(first, GOOD)
    envelope = await rig.call("POST")
    assert (envelope["status"], len(rig.tool.seen)) == ("refused", 1)
    assert (envelope["failure"]["write"], envelope["failure"]["next"]) == ("unknown", "verify")


@pytest.mark.parametrize("step", [REFUSES, Says(status=401), Says({"ok": False, "error": "card_declined"})])
@virtual
async def test_a_write_that_was_turned_down_is_known_not_to_have_happened(step):
    rig = Rig(failures={"tool_error": {"do": ["retry"]}})
    rig.tool.script(step)
    envelope = await rig.call("POST")
    assert "write" not in envelope["failure"]
    assert "was not carried out" in envelope["notice"] or "says that the action failed" in envelope["notice"]
    assert len(rig.tool.seen) <= 1


@pytest.mark.parametrize("own", [None, "mine"])
@virtual
async def test_an_idempotency_header_puts_one_key_on_every_attempt(own):
    rig = Rig(idempotency_header="Idempotency-Key")
    rig.tool.script(DROPS, DOWN, GOOD)
    envelope = await rig.call("POST", headers={"idempotency-key": own} if own else {})
    assert envelope["status"] == "ok"
    assert [seen.added["idempotency-key"] for seen in rig.tool.seen] == [own or envelope["meta"]["call_id"]] * 3


@virtual
async def test_after_a_doubtful_attempt_a_4xx_is_not_a_rejection():
    rig = Rig(effect="idempotent")
    rig.tool.script(DROPS, Says(status=404))
    envelope = await rig.call("DELETE")
    assert (envelope["status"], envelope["failure"]["write"]) == ("refused", "unknown")


@virtual
async def test_agent_wide_advice_to_try_again_is_not_given_for_an_unknown_write():
    rig = Rig(agent={"defaults": {"failures": {"default": {"user_action": "Try again later."}}}})
    rig.tool.script(DOWN)
    assert (await rig.call())["degraded"]["user_action"] == "Try again later."
    assert (await rig.call("POST"))["degraded"]["user_action"].startswith("Check whether")


@virtual
async def test_read_when_marks_the_reads_of_a_mixed_api():
    rig = Rig(read_when={"path": "/_search"})
    rig.tool.script(DOWN)
    assert [(await rig.call("POST", path=path))["meta"]["attempts"] for path in ("/_search", "/_doc")] == [3, 1]
