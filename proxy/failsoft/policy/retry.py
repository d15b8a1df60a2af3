"""Whether to ask again, and when. Three things bound it: the contract's attempts, the deadline, and a budget.

The budget is what stops a storm: when a tool is failing everyone, retries add a fifth to its load instead of
tripling it.
"""

import asyncio
from collections.abc import Callable

from failsoft.flight import Flight
from failsoft.model import HELD, Effect, Reason, Verdict
from failsoft.policy.attempt import margin
from failsoft.timing import Clock, Window

_LONGEST_BACKOFF = 10.0


class RetryBudget:
    """Retries may be 20% of a tool's recent calls, over a floor of 10 a second."""

    SPAN, SHARE, FLOOR = 10, 0.2, 10

    def __init__(self, clock: Clock) -> None:
        self._calls, self._retries = Window(clock, self.SPAN), Window(clock, self.SPAN)

    def deposit(self) -> None:
        self._calls.add()

    def withdraw(self) -> bool:
        if self._retries.total >= self.FLOOR * self.SPAN + self.SHARE * self._calls.total:
            return False
        self._retries.add()
        return True


class Retry:
    def __init__(self, budget: RetryBudget, random: Callable[[], float]) -> None:
        self._budget, self._random = budget, random

    async def pause(self, flight: Flight, failed: Verdict) -> bool:
        policy = flight.terms.contract.retry
        if failed.reason in HELD or not 0 < flight.attempts < policy.attempts or not _repeatable(flight, failed):
            return False
        backoff = min(policy.backoff * 2 ** (flight.attempts - 1), _LONGEST_BACKOFF)
        # Callers that were all told the same time must not all come back at it.
        wait = (failed.retry_after or backoff / 2) + self._random() * backoff / 2
        room = flight.deadline.left - max(margin(flight, failed.reason), margin(flight, Reason.TIMEOUT))
        if wait >= room or not self._budget.withdraw():
            return False
        since = flight.clock.ticks()
        await asyncio.sleep(wait)
        flight.note("wait", since)
        return True


def _repeatable(flight: Flight, failed: Verdict) -> bool:
    """A plain write is resent only if it provably never left, or the first hop turned it away for its rate."""
    if flight.effect is not Effect.WRITE:
        return True
    if flight.touched:
        return False
    return failed.reply is None or (failed.reason is Reason.RATE_LIMITED and not failed.reply.redirects)
