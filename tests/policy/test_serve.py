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


@pytest.mark.parametrize(("row", "status"), [({"severity": "fatal"}, "refused"), ({}, "degraded")])
@virtual
async def test_being_incomplete_does_not_hide_being_old(row, status):
    rig = Rig(freshness="15m", failures={"stale": row})
    rig.tool.script(Says(PARTIAL.body, headers=STALE.headers))
    envelope = await rig.call()
    assert (envelope["status"], " old" in envelope["notice"]) == (status, True)


@pytest.mark.parametrize("body", [{"id": 1}, {"id": 1, "at": "2001-01-01T00:00:00Z"}])
@virtual
async def test_the_rules_on_age_leave_a_successful_write_alone(body):
    rig = Rig(freshness="15m", max_age="1h", reply={"as_of": "body.at"})
    rig.tool.script(Says(body, 201))
    assert await rig.statuses(1, "POST") == ["ok"]


@virtual
async def test_a_time_far_in_the_future_does_not_make_data_fresh():
    rig = Rig(freshness="15m", reply={"as_of": "body.at"})
    rig.tool.script(Says({"at": "2099-01-01T00:00:00Z"}))
    assert (await rig.call())["failure"]["reason"] == "malformed"


@pytest.mark.parametrize(
    "error",
    [
        {"message": "b is down", "extensions": {"stacktrace": ["Error: b is down", "    at r (/srv/app/r.js:4:9)"]}},
        {"message": "Error: b is down\n    at r (/srv/app/r.js:4:9)"},
    ],
)
@virtual
async def test_data_served_beside_errors_does_not_carry_their_traces(error):
    rig = Rig()
    rig.tool.script(Says({"data": {"a": 10**30, "b": None}, "errors": [error]}))
    data = (await rig.call())["data"]
    assert data["data"] == {"a": 10**30, "b": None}
    assert "b is down" in data["errors"][0]["message"]
    assert "r.js" not in str(data)


@virtual
async def test_a_php_crash_inside_a_200_is_not_data():
    page = b"<br />\n<b>Fatal error</b>:  Uncaught PDOException: gone in /var/www/a.php:3\nStack trace:\n#0 {main}"
    rig = Rig()
    rig.tool.script(Says(page, headers={"content-type": "text/html"}))
    envelope = await rig.call()
    assert (envelope["status"], "a.php" in str(envelope)) == ("refused", False)
