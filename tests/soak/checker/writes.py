"""A write happens at most once, and its caller is never told that it did not when it did."""

from tests.soak.checker.evidence import grouped


def check(evidence):
    turns = {turn.id: turn for turn in evidence.records.turns}
    for calls in grouped((call for call in evidence.records.calls if call.op), lambda call: call.op).values():
        for call in calls:
            yield from _alone(call, evidence.visits_of[call.number], calls, evidence)
        if len(calls) > 1:
            yield from _repeated(evidence, *calls, turns[calls[0].turn])


def _applied(evidence, call):
    return sum(visit.applied for visit in evidence.visits_of[call.number])


def _denies(call):
    """Whether its caller would conclude that nothing happened."""
    return call.status in ("rejected", "refused", "escalated") and call.failure.get("write") != "unknown"


def _alone(call, visits, same, evidence):
    applied = _applied(evidence, call)
    turned_away = ("429", "404") if call.door == "session" else ("429",)  # in MCP, a 404 is a forgotten session
    if applied > 1 or (call.effect == "write" and any(visit.mood not in turned_away for visit in visits[:-1])):
        yield "repeated write", f"{call} reached the tool {len(visits)} times, and took effect {applied} times"
    if call.effect == "keyed" and len(keys := {visit.headers.get("idempotency-key") for visit in visits}) > 1:
        yield "repeated write", f"{call} was sent under the keys {keys}"
    if applied and _denies(call):
        yield "denied write", f"{call} took effect, and is {call.status}: {call.failure}"
    if call.failure.get("write") == "unknown" and call.failure["next"] != "verify":
        yield "denied write", f"{call} may have taken effect, and is told to {call.failure['next']}"
    if call.status == "ok" and not any(_applied(evidence, each) for each in same):
        yield "denied write", f"{call} is ok, and never took effect"


def _repeated(evidence, first, second, turn):
    """The model made the same write again in its turn. Only Redis can tell the other replica of the first."""
    if not _applied(evidence, first) or not (_applied(evidence, second) or _denies(second)):
        return
    if first.replica != second.replica and evidence.cut_off(first.sent, second.ended):
        evidence.excused["a write that the model repeated at the other replica was not recognised"] += 1
    elif evidence.may_have_lapsed(turn):
        evidence.excused["a write was repeated after its turn had timed out"] += 1
    elif _applied(evidence, second):
        yield "repeated write", f"{first} ({first.status or first.end}) took effect, and again as {second}"
    else:
        yield "denied write", f"{first} took effect, and its repeat, {second}, is {second.status}: {second.failure}"
