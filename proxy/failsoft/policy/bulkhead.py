"""A bound on the calls in flight to one tool, so that a slow one can't take all the sockets and memory."""

from failsoft.flight import Attempt, Flight
from failsoft.model import Reason, Verdict


class Bulkhead:
    def __init__(self) -> None:
        self.in_flight = 0

    def guard(self, inner: Attempt) -> Attempt:
        async def attempt(flight: Flight) -> Verdict:
            if self.in_flight >= flight.terms.contract.limits.in_flight:
                flight.note("held", flight.clock.ticks(), Reason.OVERLOADED)
                return Verdict(Reason.OVERLOADED)
            self.in_flight += 1
            try:
                verdict = await inner(flight)
            finally:
                self._release()
            if verdict.reply and verdict.reply.stream:  # its socket stays busy until it has been relayed
                self.in_flight += 1
                flight.defer(self._release)
            return verdict

        return attempt

    def _release(self) -> None:
        self.in_flight -= 1
