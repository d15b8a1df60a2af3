"""Identical reads in flight share one request.

Only the sending is shared. Each caller keeps its own timer, verdict and retries, and the request runs in a task of
its own until the last of them has left, so that no caller's impatience becomes another's failure.
"""

import asyncio
from dataclasses import dataclass, field, replace

from failsoft.flight import Exchange, Flight, Send
from failsoft.headers import conditional
from failsoft.model import Effect, Reply, Verdict


@dataclass(slots=True)
class _Shared:
    request: asyncio.Future[Reply | Verdict]
    exchange: Exchange
    callers: set[Flight] = field(default_factory=set)


def coalesced(inner: Send) -> Send:
    joinable: dict[str, _Shared] = {}

    async def send(flight: Flight, exchange: Exchange) -> Reply | Verdict:
        if flight.effect is not Effect.READ:
            try:
                return await inner(flight, exchange)
            finally:
                joinable.clear()  # whoever reads after this write must not get what was asked for before it
        if not flight.terms.contract.coalesce or conditional(flight.call.headers):
            return await inner(flight, exchange)
        key = flight.identity.call
        if not (shared := joinable.get(key)):
            shared = joinable[key] = _Shared(asyncio.ensure_future(inner(flight, exchange)), exchange)
        if flight in shared.callers:  # a hedge must not join the request that it races
            return await inner(flight, exchange)
        answer = await join(key, shared, flight, exchange)
        if shared.exchange is exchange or isinstance(answer, Verdict):
            return answer
        return await inner(flight, exchange) if answer.stream or answer.interim else replace(answer, cookies=())

    async def join(key: str, shared: _Shared, flight: Flight, exchange: Exchange) -> Reply | Verdict:
        shared.callers.add(flight)
        try:
            return await asyncio.shield(shared.request)
        finally:
            exchange.left, exchange.answered = shared.exchange.left, shared.exchange.answered
            if joinable.get(key) is shared:  # once anyone has given up on a request, nobody new waits for it
                del joinable[key]
            shared.callers.remove(flight)
            if not shared.callers:
                shared.request.cancel()

    return send
