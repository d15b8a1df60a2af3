"""One attempt: timed, classified once, and honest about whether a write may have happened."""

from dataclasses import replace

from failsoft.classify import classify, is_stale
from failsoft.flight import Attempt, Exchange, Flight, Send
from failsoft.model import Action, Effect, Reason, Reply, Verdict
from failsoft.timing import Countdown

_DECLINED = frozenset(
    {
        *(Reason.RATE_LIMITED, Reason.QUOTA_EXHAUSTED, Reason.AUTH),
        *(Reason.TOOL_ERROR, Reason.NOT_FOUND, Reason.INVALID_REQUEST),
    }
)
"""The tool itself says that it did not do it."""
_DOUBTFUL = frozenset({201, 202, 499})
"""Created, accepted, or given up on by a proxy: whatever the body says, the write may stand."""
_SLOW_ACTIONS = frozenset({Action.FALLBACK, Action.ESCALATE})


def classified(send: Send) -> Attempt:
    async def attempt(flight: Flight) -> Verdict:
        contract = flight.terms.contract
        timer = Countdown(flight.clock, contract.upstream.timeout, flight.deadline, margin(flight, Reason.TIMEOUT))
        exchange = Exchange(timer, _idempotency(flight))
        since = flight.clock.ticks()
        flight.attempts += 1
        verdict = None
        try:
            with timer:
                answer = await send(flight, exchange)
            verdict = judge(flight, answer) if isinstance(answer, Reply) else answer
        except TimeoutError:
            verdict = Verdict(_ran_out(exchange), hurried=flight.hurried and timer.shortened)
        finally:  # also when cancelled: the write that a caller left behind is as doubtful as any
            if flight.effect is not Effect.READ and exchange.left and not _declined(verdict):
                flight.touched = True
            status = verdict.reply.status if verdict and verdict.reply else None
            reason = verdict.reason if verdict else None
            flight.note("attempt", since, reason, status, worked=verdict is not None and reason is None)
        flight.upstream_status = status
        return verdict

    return attempt


def judge(flight: Flight, reply: Reply) -> Verdict:
    """The classifier's verdict, held to this call's age limit."""
    verdict = classify(reply, flight.call, flight.terms.contract, read=flight.effect is Effect.READ)
    if verdict.as_of is None or flight.effect is not Effect.READ:
        return verdict
    if too_old(flight, reply.received - verdict.as_of):
        return replace(verdict, reason=Reason.STALE, data=None, caveat="It is older than this call allows.")
    if verdict.reason is Reason.PARTIAL and is_stale(reply, verdict.as_of, flight.terms.contract):
        if Action.SERVE not in flight.terms.rows[Reason.STALE].do:  # a second flaw must not excuse the first
            return replace(verdict, reason=Reason.STALE, data=None)
        return replace(verdict, caveat=f"{verdict.caveat or ''} It is also old.".lstrip())
    return verdict


def too_old(flight: Flight, age: float) -> bool:
    return flight.max_age is not None and age > flight.max_age


def margin(flight: Flight, reason: Reason | None = None) -> float:
    """How long before the deadline attempts must end, to leave time for what follows a failure for `reason`."""
    whole = flight.deadline.left + flight.clock.ticks() - flight.began
    if reason and not _SLOW_ACTIONS.isdisjoint(flight.terms.rows[reason].do):
        return whole / 5
    return min(whole / 20, 0.25)


def _idempotency(flight: Flight) -> dict[str, str]:
    name = flight.terms.contract.idempotency_header
    if name is None or flight.effect is Effect.READ:
        return {}
    flight.key = flight.key or flight.call.headers.get(name) or flight.call.id
    return {name: flight.key}


def _ran_out(exchange: Exchange) -> Reason:
    if exchange.answered:
        return Reason.INTERRUPTED
    return Reason.TIMEOUT if exchange.left else Reason.UNAVAILABLE


def _declined(verdict: Verdict | None) -> bool:
    if verdict is None or verdict.reply is None or verdict.unsure:
        return False
    if verdict.reply.interim:
        return True
    # A 303 after a POST says that it was done, whatever the next hop says. Only 307 and 308 ask for it elsewhere.
    acted = any(status not in (307, 308) for status in verdict.reply.redirects)
    return verdict.reason in _DECLINED and verdict.data is None and not acted and verdict.reply.status not in _DOUBTFUL
