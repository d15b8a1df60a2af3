"""Every call is answered by its deadline, and leaves one record. Whatever the weather, the sidecar has no fault."""

from collections import Counter

from tests.soak.checker.evidence import grouped, when
from tests.soak.records import DEADLINE

ALLOWANCE = 0.1
"""A deadline runs from admission, and a request first waits behind the others on the sidecar's event loop."""
_DISCOVERY = 0.2
"""What docs/redis.md lets a call add to its deadline if it is under way when Redis is found to be away."""
_RECOVERY = 10
"""How long a replica may go on without Redis once Redis is back."""


def check(evidence):
    yield from _in_time(evidence)
    yield from _recorded(evidence)
    for line in evidence.lines["log"]:
        if line["level"] in ("error", "critical") and "the contracts were not reloaded" not in line["message"]:
            yield "fault in the sidecar", line["message"][-600:]
    events = [event for event in evidence.records.events if event.kind.startswith("Redis")]
    for began, ended in evidence.outages:  # or else an outage could excuse anything
        if ended - max([began, *(event.ended for event in events if event.began < ended)]) > _RECOVERY:
            yield "fault in the sidecar", f"a replica went on without Redis for {ended - began:.1f} s"


def overrun(call):
    """How long after its deadline the answer came. For a stream, its first byte is the answer."""
    answered = call.answered if call.door == "stream" and call.answered else call.ended
    return answered - call.sent - (call.deadline or DEADLINE)


def _in_time(evidence):
    admitted = {line["call_id"]: line["time"] for line in evidence.lines["call"]}
    for call in evidence.records.calls:
        if call.end != "left" and not (call.id or (call.http == 401 and call.tool == "desk")):
            yield "no answer", f"{call} ended with {call.end}, {call.http}: {call.body[:300]}"
        if (late := overrun(call)) > ALLOWANCE:
            # A busy machine matters only before the deadline starts to run, and after it has run out.
            began = when(admitted[call.id]) if call.id in admitted else call.sent
            due = began + (call.deadline or DEADLINE)
            busy = sum(
                evidence.busy(call.replica, *span) for span in ((call.sent, began), (min(due, call.ended), call.ended))
            )
            discovers = any(call.sent <= outage <= call.ended for outage, _ in evidence.outages)
            if late <= ALLOWANCE + busy:
                evidence.excused["an answer was late while the machine held up its caller or its sidecar"] += 1
            elif late <= ALLOWANCE + busy + _DISCOVERY and discovers:
                evidence.excused["an answer was late for finding that Redis was away"] += 1
            else:
                yield "missed deadline", f"{call} was {late:.2f} s late, of which the machine explains {busy:.2f} s"


def _recorded(evidence):
    logged = grouped(evidence.lines["call"], lambda line: line["call_id"])
    for call in evidence.records.calls:
        if call.id:
            statuses = [line["status"] for line in logged.pop(call.id, ())]
            if statuses != [call.status]:
                yield "miscounted call", f"{call} is {call.status}, and was logged as {statuses}"
    left = Counter((call.turn, call.tool) for call in evidence.records.calls if not call.id)
    if extra := Counter((line.get("turn"), line["tool"]) for lines in logged.values() for line in lines) - left:
        yield "miscounted call", f"the logs have calls that nobody made: {dict(extra)}"
    for index, replica in enumerate(evidence.records.replicas):
        lines = sum(line["replica"] == index for line in evidence.lines["call"])
        if (counted := replica.after.total("failsoft_calls_total")) != lines:
            yield "miscounted call", f"replica {index} logged {lines} calls, and counted {counted:.0f}"
