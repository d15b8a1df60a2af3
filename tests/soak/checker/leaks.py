"""At rest again, a sidecar holds what it held before the first call."""

_SECOND_LINK = 1
"""A replica opens a second connection to Redis for the copies that it made in an outage, and keeps it."""


def check(evidence):
    for replica in evidence.records.replicas:
        yield from leaks(replica.before, replica.after)
    for visit in evidence.records.visits:
        if visit.ended is None:
            yield "leaked socket", f"{visit.tool} is still held by {evidence.records.calls[visit.call]}"


def leaks(before, after):
    if after.descriptors > before.descriptors + _SECOND_LINK:
        yield "leaked socket", f"{before.descriptors} descriptors were open before, and {after.descriptors} after"
    for name in ("failsoft_tasks", "failsoft_in_flight"):
        if after.total(name) > before.total(name):
            yield "leaked task", f"{name} was {before.total(name):.0f} before, and is {after.total(name):.0f} after"
    if new := _series(after) - _series(before):
        yield "leaked series", f"there are new metric series: {sorted(new)[:5]}"


def _series(reading):
    """A rate is absent until there is a degraded turn."""
    return {f"{name}{labels}" for name, labels, _ in reading.metrics if name != "failsoft_disclosure_rate"}
