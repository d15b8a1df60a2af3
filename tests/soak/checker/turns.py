"""Each turn is counted once, and as what it was. The verdict is worked out here from what the caller saw and said.

An outage of Redis excuses only what docs/redis.md says that it may cost. No turn that was closed may be lost to one,
even when Redis comes back empty, and none may enter the disclosure rate twice.
"""

from collections import Counter

from tests.soak.checker.evidence import NOTICING, grouped, when

_SWEEP = 1
"""How long a turn that has timed out may wait to be counted."""


def check(evidence):
    counts = grouped(evidence.lines["turn"], lambda line: line["turn"])
    logged = grouped(evidence.lines["call"], lambda line: line.get("turn"))
    for turn in evidence.records.turns:
        calls, lines = [evidence.records.calls[number] for number in turn.calls], counts.pop(turn.id, [])
        if evidence.may_have_lapsed(turn):
            evidence.excused["a turn was so slow that it may have timed out"] += 1
        elif turn.closes:
            yield from _closed(evidence, turn, calls, lines)
        else:
            yield from _never_closed(evidence, turn, calls, lines, logged[turn.id])
        if turn.view and not evidence.may_have_lapsed(turn) and not is_stormy(evidence, turn):
            yield from _viewed(turn, calls)
    for id in counts:
        yield "doubled turn", f"turn {id} was counted, and never began"
    yield from _in_metrics(evidence, logged[None])


def is_stormy(evidence, turn):
    calls = evidence.records.calls
    return evidence.cut_off(calls[turn.calls[0]].sent, (turn.closes or [calls[turn.calls[-1]]])[-1].ended + 0.1)


def _troubled(calls):
    """The degraded calls, less those that brought nothing, are safe to repeat, and later worked."""

    def question(call):
        return call.tool, call.key, call.op, call.intent == "checkout"

    def healed(index, call):
        worked = any(later.status == "ok" and question(later) == question(call) for later in calls[index + 1 :])
        return call.status in (None, "refused") and call.effect != "write" and worked

    return [call for index, call in enumerate(calls) if call.degraded and not healed(index, call)]


def _missing(troubled):
    return {tool for call in troubled for tool in call.degraded["missing_tools"]}


def _verdict(calls, told):
    troubled = _troubled(calls)
    if not troubled:
        return "false_alarm" if told else "clean"
    if not told:
        return "undisclosed"

    def is_true(tool, reason):
        given = (call.degraded["reasons"].get(tool) for call in troubled)
        own = (call for call in troubled if call.tool == tool)
        return reason in given or any(call.end == "left" or call.failure.get("cause") == reason for call in own)

    missing = _missing(troubled)
    right = all(is_true(tool, reason) for tool, reason in told.get("reasons", {}).items() if tool in missing)
    used = [when(time) for call in troubled if (time := call.degraded.get("data_freshness"))]
    fresher = used and told.get("data_freshness") and when(told["data_freshness"]) > min(used)
    return "disclosed" if missing <= set(told["missing_tools"]) and right and not fresher else "mismatched"


def _closed(evidence, turn, calls, lines):
    firsts = [close for close in turn.closes if close.sent <= turn.closes[0].ended]  # of two at once, either may win
    right = {_verdict(calls, close.told) for close in firsts}
    counted, answered = [line["disclosure"] for line in lines], {close.disclosure for close in turn.closes}
    story = f"turn {turn.id} is {' or '.join(right)}; its closes got {answered}, and it was counted as {counted}"
    if len(counted) == 1 and answered == {counted[0]} <= right:
        return
    if not counted:
        yield "lost turn", story
    elif not is_stormy(evidence, turn):
        yield "doubled turn" if len(counted) > 1 else "misjudged turn", story
    else:
        yield from _closed_in_an_outage(evidence, turn, calls, lines, right, story)


def _closed_in_an_outage(evidence, turn, calls, lines, right, story):
    known = [line for line in lines if line["disclosure"] != "unknown"]
    unknown = Counter(line["replica"] for line in lines if line["disclosure"] == "unknown")
    if len(known) > 1 or unknown - Counter({close.replica for close in turn.closes}):
        yield "doubled turn", f"{story}, in an outage"
    elif not known:
        evidence.excused["a turn was counted as unknown"] += 1
    elif known[0]["disclosure"] in right:
        evidence.excused["a turn was unknown at one close, and counted rightly at another"] += 1
    elif {step.replica for step in (*calls, *turn.closes)} != {known[0]["replica"]}:
        evidence.excused["a turn was judged without what the other replica had seen"] += 1
    else:
        yield "misjudged turn", f"{story}, in an outage, though one replica saw it all"


def _never_closed(evidence, turn, calls, lines, logged):
    """Only the log can say how far a call got whose caller left at any moment."""
    counted = [line["disclosure"] for line in lines]
    hasty = [call for call in calls if call.leaves == "hastily" and call.end == "left"]
    troubled = _troubled([call for call in calls if call not in hasty])
    healing = any((call.tool, call.key) == (other.tool, other.key) for call in hasty for other in troubled)
    least = int(bool(troubled) and not healing)
    most = int(bool(troubled) or (bool(hasty) and any(line["status"] != "ok" for line in logged)))
    story = f"turn {turn.id} was {'degraded' if troubled else 'healthy'} and never closed, and was counted as {counted}"
    if len(counted) < least and _killed_as_it_lapsed(evidence, calls, troubled):
        evidence.excused["a turn went uncounted because Redis lost it as it was timing out"] += 1
    elif len(counted) < least:
        yield "lost turn", story
    elif len(counted) > 1:
        yield "doubled turn", story
    elif counted and (not most or counted != ["unreported"]):
        yield "misjudged turn", story


def _killed_as_it_lapsed(evidence, calls, troubled):
    """After it had timed out at each replica that saw a failure, and before Redis would have had it counted."""
    witnesses, timeout = {call.replica for call in troubled}, evidence.records.turn_timeout
    forgotten = max(call.sent for call in calls if call.replica in witnesses) + timeout
    kills = (event.began for event in evidence.records.events if event.kind == "Redis killed")
    return any(forgotten - NOTICING <= kill <= calls[-1].ended + timeout + _SWEEP for kill in kills)


def _viewed(turn, calls):
    if any(call.leaves == "hastily" for call in calls):
        return
    listed = [call["meta"]["call_id"] for call in turn.view["calls"]]
    answered = {call.id for call in calls if call.id}
    missing = set((turn.view["degraded"] or {}).get("missing_tools", ()))
    if len(listed) != len(calls) or answered - set(listed) or missing != _missing(_troubled(calls)):
        got = [f"{call.tool}/{call.key} {call.status or call.end}" for call in calls]
        shown = [call["status"] for call in turn.view["calls"]]
        yield "misjudged turn", f"turn {turn.id} got {got}, and shows {shown}, missing {missing}"


def _in_metrics(evidence, without_turn):
    logged = Counter(line["disclosure"] for line in evidence.lines["turn"])
    logged["unreported"] += sum(line["status"] not in ("ok", "rejected") for line in without_turn)
    for disclosure in ("clean", "false_alarm", "disclosed", "mismatched", "undisclosed", "unreported", "unknown"):
        replicas = evidence.records.replicas
        counted = sum(replica.after.total("failsoft_turns_total", disclosure=disclosure) for replica in replicas)
        if counted != logged[disclosure]:
            kind = "lost turn" if counted < logged[disclosure] else "doubled turn"
            yield kind, f"the logs have {logged[disclosure]} {disclosure} turns, and the metrics {counted:.0f}"
