"""The order of the policies, written once. HTTP and MCP are two doors to this, and it knows neither."""

import logging
import random
from collections.abc import Awaitable, Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from math import inf
from typing import Protocol

from failsoft.classify import check_request
from failsoft.contract import Catalog, Contract, Tool
from failsoft.flight import Flight, Resolve, Send, Upstream
from failsoft.ledger import repeats
from failsoft.ledger.budgets import Budgets, Limit
from failsoft.ledger.disclosure import Report, Turn
from failsoft.ledger.turns import Ledger
from failsoft.model import Action, Call, Cut, Effect, Outcome, Reason, Record, Reply, Result, Verdict
from failsoft.policy import outcomes
from failsoft.policy.attempt import classified, margin
from failsoft.policy.breaker import Breaker
from failsoft.policy.cache import Copies
from failsoft.policy.circuits import Circuits
from failsoft.policy.coalesce import coalesced
from failsoft.policy.escalate import HandOff, HandOffs, Post
from failsoft.policy.fallback import fall_back
from failsoft.policy.hedge import hedged
from failsoft.policy.recover import Remedy, recover
from failsoft.policy.retry import Retry, RetryBudget
from failsoft.route import Route
from failsoft.store import Store
from failsoft.timing import Clock, Countdown
from failsoft.upstream.faults import Faults
from failsoft.upstream.redaction import Redactor

log = logging.getLogger(__name__)

Relay = Callable[[Record, Reply], Awaitable[None]]
"""Sends a reply's stream on to the caller."""


class Observer(Protocol):
    def call(self, record: Record) -> None:
        """Once for each call, also one whose caller left."""

    def turn(self, turn: Turn) -> None:
        """Once for each turn whose disclosure is known."""


class Tracer(Protocol):
    def calls(self, inner: Resolve) -> Resolve: ...

    def attempts(self, inner: Send) -> Send: ...


@dataclass(frozen=True, slots=True)
class Closing:
    turn: Turn
    limit: Limit | None = None
    handed_off: bool | None = None
    """`None` if no hand-off was due."""


class Pipeline:
    def __init__(
        self,
        *,
        connect: Callable[[Contract], Upstream],
        store: Store,
        post: Post,
        turn_timeout: float = 300,
        faults: Faults | None = None,
        tracer: Tracer | None = None,
        clock: Clock | None = None,
        chance: Callable[[], float] = random.random,
    ) -> None:
        self.catalog = Catalog()
        self.routes: dict[str, Route] = {}
        self.observers: list[Observer] = []
        self.store, self.faults, self.clock = store, faults, clock or Clock()
        self.ledger = Ledger(store, turn_timeout, self._turn_ended)
        self.hand_offs = HandOffs(store, self.clock, post, self.ledger.history)
        self._connect, self._tracer, self._chance = connect, tracer, chance
        self._budgets, self._copies, self._circuits = Budgets(store), Copies(store), Circuits(store, self.clock)
        self._remedies: dict[Action, Remedy] = {
            Action.CACHE: self._copies.serve,
            Action.FALLBACK: fall_back(self._reenter),
            Action.SERVE: outcomes.serve,
            Action.ESCALATE: self.hand_offs.escalate,
        }

    def _assemble(self, route: Route) -> Resolve:
        """From the tool outwards. A layer that the contract has no use for is left out, and costs nothing."""
        tool = route.tool
        send: Send = route.upstream.send
        if self.faults:  # innermost, so that all else meets them for real
            send = self.faults.inject(send)
        send = route.redactor.guard(send)  # before anything can store or show a reply
        if tool.uses(lambda contract: contract.coalesce):  # below the timer, which each caller keeps for itself
            send = coalesced(send)
        if self._tracer:
            send = self._tracer.attempts(send)

        attempt = classified(send)  # the one place where a reply becomes a verdict
        attempt = self._copies.voiding(attempt)  # before any action could serve what is gone
        if tool.uses(lambda contract: contract.cost):  # only what is really sent is charged
            attempt = self._budgets.metered(attempt)
        attempt = route.bulkhead.guard(attempt)
        if tool.uses(lambda contract: contract.retry.hedge_after):  # a twin takes a place, and is charged
            attempt = hedged(attempt, route.retries)
        attempt = route.breaker.guard(attempt)  # outermost: an open circuit costs nothing

        resolve = recover(self._gate, attempt, Retry(route.retries, self._chance).pause, self._remedies)
        if tool.keeps_copies:
            resolve = self._copies.keeping(resolve)
        return self._tracer.calls(resolve) if self._tracer else resolve

    async def _gate(self, flight: Flight) -> Verdict | None:
        verdict = None
        if flight.parent is None:  # a fallback is part of its call, not another one
            serial = await self.ledger.admit(flight)
            verdict = repeats.check(flight)
            verdict = await self._budgets.admit(flight, serial) or verdict
        verdict = verdict or check_request(flight.view, flight.terms.contract)
        if verdict:
            flight.note("held", flight.began, verdict.reason)
        return verdict

    async def handle(self, route: Route, call: Call, relay: Relay | None = None) -> Result:
        """Answers by the deadline, and leaves exactly one record, also when cancelled."""
        flight = self._start(route, call)
        outcome = None
        try:
            resolved = await _within_deadline(route.resolve, flight)
            outcome = await _relayed(relay, flight, resolved) if relay else resolved
        finally:
            flight.land()
            record = flight.record(outcome)
            self.ledger.finish(flight, record)
            for observer in self.observers:
                observer.call(record)
        if call.turn or flight.touched:
            # The agent's next request may reach another replica, and may repeat a write. So this one wait is bounded
            # by the store's own allowance, which the margin before the deadline leaves room for if it can.
            await self.store.flush(inf)
        return Result(record, outcome.verdict.data if outcome.source else None, outcome.verdict.reply)

    def under_way(self) -> Iterator[Flight]:
        """The calls that have not ended. A fallback is part of its call."""
        return (flight for route in self.routes.values() for flight in route.flights if not flight.parent)

    async def _reenter(self, call: Call, parent: Flight) -> Outcome | None:
        route = self.routes.get(call.tool)
        return await route.resolve(self._start(route, call, parent)) if route else None

    def _start(self, route: Route, call: Call, parent: Flight | None = None) -> Flight:
        view, terms, effect = route.read(call)
        upstream, clock, contract = route.upstream, self.clock, terms.contract
        seconds = min(contract.deadline, call.deadline or contract.deadline)
        deadline = Countdown(clock, seconds, parent.deadline, margin(parent)) if parent else Countdown(clock, seconds)
        max_age = _tighter(contract.max_age, call.max_age)
        hurried = deadline.shortened or seconds < contract.deadline
        route.retries.deposit()
        now, ticks = clock.now(), clock.ticks()
        flight = Flight(call, terms, upstream, view, effect, clock, deadline, max_age, now, ticks, hurried, parent)
        route.flights.add(flight)
        flight.defer(partial(route.flights.remove, flight))
        return flight

    async def close(self, turn: str, report: Report, conversation: str | None = None, cost: float = 0) -> Closing:
        """Ends a turn. A conversation that has used up its budget is handed off now, whether or not it calls tools."""
        closed, serial = await self.ledger.close(turn, report)
        agent, conversation = self.catalog.agent, conversation or closed.conversation
        limit = await self._budgets.close(agent.budget, conversation, serial, cost) if conversation else None
        if limit is None or agent.escalation is None or "escalate" not in agent.budget.do:
            return Closing(closed, limit)
        reason = Reason.BUDGET_EXCEEDED
        hand_off = HandOff(conversation, turn, reason, reason, limit.sentence)
        return Closing(closed, limit, await self.hand_offs.send(agent.escalation, hand_off, agent.escalation.timeout))

    def _turn_ended(self, turn: Turn) -> None:
        for observer in self.observers:
            observer.turn(turn)

    async def tend(self) -> None:
        """The work that no call does: turns that lapse, and news of other replicas' circuits."""
        await self.ledger.sweep()
        await self._circuits.listen(lambda tool: route.breaker if (route := self.routes.get(tool)) else None)

    def load(self, catalog: Catalog) -> Sequence[Route]:
        """Puts contracts in force for new calls. Returns the routes whose upstream is to be closed once idle."""
        routes = {name: self._route(tool, catalog, self.routes.get(name)) for name, tool in catalog.tools.items()}
        kept = {route.upstream for route in routes.values()}
        retired = [route for route in self.routes.values() if route.upstream not in kept]
        self.catalog, self.routes = catalog, routes
        self._copies.longest_keep = max(self._copies.longest_keep, catalog.longest_keep)  # old copies are still there
        return retired

    def _route(self, tool: Tool, catalog: Catalog, old: Route | None) -> Route:
        contract = tool.contract
        redactor = Redactor.of(contract, catalog.secrets)
        breaker = Breaker(contract.breaker, self.clock, partial(self._circuits.announce, contract.tool))
        route = Route(tool, self._connect(contract), redactor, breaker, RetryBudget(self.clock))
        if old:
            route.inherit(old)
        route.resolve = self._assemble(route)
        return route


def _tighter(one: float | None, other: float | None) -> float | None:
    return one if other is None else other if one is None else min(one, other)


async def _within_deadline(resolve: Resolve, flight: Flight) -> Outcome:
    """Every policy keeps to the deadline by itself. This holds the promise if one does not, or has a bug."""
    try:
        with flight.deadline:
            return await resolve(flight)
    except TimeoutError:
        if flight.call.turn and not flight.place and flight.effect is not Effect.READ:
            flight.touched = True  # the store did not answer, so nobody knows whether this repeats a doubtful write
        return _refusal(flight, Verdict(Reason.TIMEOUT))
    except Exception:
        log.exception("call %s to %s failed inside the sidecar", flight.call.id, flight.call.tool)
        return _refusal(flight, Verdict(Reason.SERVER_ERROR, caveat="The fault is the sidecar's, not the tool's."))


async def _relayed(relay: Relay, flight: Flight, outcome: Outcome) -> Outcome:
    """A stream's call lasts until its last event, and has failed if that never comes."""
    reply = outcome.verdict.reply
    if reply and reply.stream and outcome.source:
        try:
            await relay(flight.record(outcome), reply)
        except Cut:
            flight.note("held", flight.clock.ticks(), Reason.INTERRUPTED)
            return _refusal(flight, Verdict(Reason.INTERRUPTED, reply))
    return outcome


def _refusal(flight: Flight, verdict: Verdict) -> Outcome:
    assert verdict.reason
    return outcomes.refuse(flight, verdict, flight.terms.row(verdict.reason))
