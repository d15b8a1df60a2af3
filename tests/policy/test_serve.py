import pytest

from tests.support.virtual import GOOD, Rig, Says, virtual

PARTIAL, STALE = Says({"items": [1], "incomplete_results": True}), Says({"qty": 7}, headers={"age": "7200"})


@virtual
async def test_finding_nothing_is_an_answer_unless_a_row_says_otherwise():
    plain, wary = Rig(), Rig(failures={"empty": {"severity": "disclose", "do": ["serve"]}})
    for rig, status in ((plain, "ok"), (wary, "degraded")):
        rig.tool.script(Says([]))
        envelope = await rig.call()
        assert (envelope["status"], envelope["data"]) == (status, [])


@pytest.mark.parametrize(("step", "words"), [(PARTIAL, "Do not present it as complete."), (STALE, "(2 h old)")])
@virtual
async def test_imperfect_data_comes_with_its_caveat(step, words):
    rig = Rig(freshness="15m")
    rig.tool.script(step)
    envelope = await rig.call()
    assert (envelope["status"], envelope["meta"]["source"], envelope["data"]) == ("degraded", "live", step.body)
    assert words in envelope["notice"]


@pytest.mark.parametrize("step", [PARTIAL, STALE])
@virtual
async def test_a_fatal_row_withholds_it(step):
    rig = Rig(freshness="15m", failures={"default": {"severity": "fatal"}})
    rig.tool.script(step)
    assert "data" not in await rig.call()


@virtual
async def test_a_recoverable_row_gives_ok_or_a_refusal():
    rig = Rig(failures={"partial": {"severity": "recoverable", "do": ["retry"]}})
    rig.tool.script(PARTIAL, GOOD, PARTIAL)
    assert await rig.statuses(2) == ["ok", "refused"]
