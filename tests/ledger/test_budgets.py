import asyncio
from collections import Counter

from tests.support.virtual import DOWN, GOOD, Rig, virtual


def limited(*others, cost_each=0, failures=(), **budget):
    agent = {"budget": budget, "escalation": {"url": "http://people.test"}}
    return Rig(*others, agent=agent, cost=cost_each, failures=dict(failures))


async def at_once(rig, count, **ids):
    return Counter(envelope["status"] for envelope in await asyncio.gather(*(rig.call(**ids) for _ in range(count))))


@virtual
async def test_calls_per_turn_is_exact_under_concurrent_calls_and_hands_off_once():
    rig = limited(calls_per_turn=5)
    assert await at_once(rig, 50, turn="t", conversation="c") == {"ok": 5, "escalated": 45}
    assert (len(rig.tool.seen), len(rig.hooks)) == (5, 1)
    assert await rig.statuses(1, turn="next", conversation="c") == ["ok"]


@virtual
async def test_ten_tenths_fit_a_cost_of_one_and_the_eleventh_does_not():
    rig = limited(cost=1, cost_each=0.1)
    assert await at_once(rig, 50, conversation="c") == {"ok": 10, "escalated": 40}
    assert await rig.statuses(1, conversation="other") == ["ok"]


@virtual
async def test_each_attempt_is_charged_and_no_copy_softens_the_limit():
    rig = limited(cost=2, cost_each=1, failures={"default": {"do": ["retry", "cache"]}})
    rig.tool.script(GOOD, DOWN)
    await rig.call(conversation="c")
    envelope = await rig.call(conversation="c")
    assert (envelope["failure"]["reason"], envelope["failure"]["severity"]) == ("budget_exceeded", "fatal")
    assert len(rig.tool.seen) == 2


@virtual
async def test_turns_count_whether_or_not_the_agent_closes_them():
    rig = limited(turns=2)
    assert [(await at_once(rig, 3, turn=turn, conversation="c")) for turn in "abc"] == [
        {"ok": 3},
        {"ok": 3},
        {"escalated": 3},
    ]


@virtual
async def test_a_conversation_that_calls_no_tools_is_handed_off_at_its_last_close():
    rig = limited(turns=2)
    closings = [await rig.close(turn, conversation="c") for turn in "aab"]
    assert [closing.handed_off for closing in closings] == [None, None, True]
    assert await rig.statuses(1, turn="c", conversation="c") == ["escalated"]
    assert len(rig.hooks) == 1


@virtual
async def test_the_models_cost_counts_once_for_each_turn():
    rig = limited(cost=1)
    await rig.call(turn="a", conversation="c")
    assert [(await rig.close("a", cost=0.6)).limit for _ in range(2)] == [None, None]
    assert (await rig.close("b", conversation="c", cost=0.6)).limit.name == "cost"
    assert await rig.statuses(1, conversation="c") == ["escalated"]


@virtual
async def test_the_person_gets_a_readable_record_and_the_agent_is_told_what_to_say():
    rig = limited({"tool": "price"}, turns=1)
    rig["price"].script(DOWN)
    for tool in ("stock", "price"):
        await rig.call(tool=tool, turn="a", conversation="c")
    envelope = await rig.call(turn="b", conversation="c")
    assert rig.hooks[0]["text"].splitlines() == [
        "An agent needs a person: This conversation has reached its limit on turns (1).",
        "Conversation: `c`",
        "Turn: `b`",
        "The last 2 of 2 calls on record:",
        "2026-04-27T14:00:00Z stock: ok",
        "2026-04-27T14:00:00Z price: refused (unavailable)",
    ]
    assert envelope["notice"].endswith("A person has been notified and will take over. Tell the user.")


@virtual
async def test_with_refuse_nobody_is_called():
    rig = limited(calls_per_turn=1, do=["refuse"])
    assert (await rig.statuses(2, turn="t"), rig.hooks) == (["ok", "refused"], [])


async def test_a_close_says_when_a_limit_is_reached_and_whether_a_person_was(front, new_tool):
    people = await new_tool()
    sidecar = await front(agent={"budget": {"turns": 2}, "escalation": {"url": people.url}})
    await people.stop()
    assert await sidecar.close_turn("a", conversation="c") == {"disclosure": "unknown"}
    budget = (await sidecar.close_turn("b", conversation="c"))["budget"]
    assert (budget["limit"], budget["status"]) == ("turns", "refused")
    assert "Nobody could be reached" in budget["notice"]
    await people.start()
    assert (await sidecar.close_turn("b", conversation="c"))["budget"]["status"] == "escalated"
