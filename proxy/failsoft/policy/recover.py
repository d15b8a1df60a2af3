"""The walk along a row. It has no opinions: each action decides for itself whether it applies."""

from collections.abc import Awaitable, Callable, Mapping

from failsoft.contract import Row
from failsoft.flight import Attempt, Flight, Resolve
from failsoft.model import HELD, Action, Outcome, Source, Status, Verdict
from failsoft.policy.outcomes import refuse

Gate = Callable[[Flight], Awaitable[Verdict | None]]
"""May give a verdict before any attempt."""
Pause = Callable[[Flight, Verdict], Awaitable[bool]]
"""Waits for the time to retry, or says at once that there will be none."""
Remedy = Callable[[Flight, Verdict, Row], Awaitable[Outcome | None]]
"""An action that ends the call, or gives `None` to be passed over."""


def recover(gate: Gate, attempt: Attempt, pause: Pause, remedies: Mapping[Action, Remedy]) -> Resolve:
    async def resolve(flight: Flight) -> Outcome:
        verdict = await gate(flight) or await attempt(flight)
        spent: set[Action] = set()
        while verdict.reason:
            row = flight.terms.row(verdict.reason, verdict.cause)
            action = next((action for action in row.do if action not in spent), None)
            if action is None:
                return refuse(flight, verdict, row)
            if action is Action.RETRY:
                # A retry that is held back has learned nothing: the row stays that of the latest real failure.
                if await pause(flight, verdict) and (again := await attempt(flight)).reason not in HELD:
                    verdict = again
                    continue
            elif outcome := await remedies[action](flight, verdict, row):
                return outcome
            spent.add(action)
        return Outcome(Status.OK, verdict, Source.LIVE)

    return resolve
