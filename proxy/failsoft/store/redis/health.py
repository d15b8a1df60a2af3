"""Whether Redis is in reach, and how long a call may wait to find out that it isn't.

A time-out for each operation would not do. Five slow answers in a row would each pass it, and a busy event loop of our
own, which reads a prompt answer late, would fail it. So a task has one allowance for any five waits in a row, and time
is measured by a ticker: when a tick comes late, it was this process that was slow.
"""

import asyncio
import logging
import time
from contextvars import ContextVar
from dataclasses import dataclass

from failsoft.store.redis.address import Address

log = logging.getLogger("failsoft.store")

ALLOWANCE = 0.2
IN_A_ROW = 5
SETTLING = 2.0
"""How long after an outage the other replicas are given to replay their seals and voids."""

_TICK = 0.002
_LATE_TICK = 0.015
"""The most that one tick counts toward a wait. A reply thus has a dozen turns of the loop, however long they take."""

_spent: ContextVar[tuple[float, ...]] = ContextVar("spent", default=())


@dataclass(slots=True)
class _Wait:
    give_up: float
    """On the monotonic clock."""
    left: float
    idle: float = 0.0
    answered: bool = True


class Health:
    def __init__(self, address: Address) -> None:
        self._address = address
        self.up = False
        self.failed = False
        """Not the opposite of `up`: at the start it is neither."""
        self._settled_at = 0.0
        self._waits: dict[asyncio.Future[None], _Wait] = {}
        self._ticking = False

    @property
    def settled(self) -> bool:
        return self.up and time.monotonic() >= self._settled_at

    def fail(self, cause: str | Exception) -> None:
        if not self.failed:
            log.warning(
                "Redis at %s is out of reach, so going on from local memory: %s", self._address, self._say(cause)
            )
        self.up, self.failed = False, True
        for future in self._waits:
            self._abandon(future)

    def _say(self, cause: str | Exception) -> str:
        words = cause if isinstance(cause, str) else f"{type(cause).__name__}: {cause}"
        for login in self._address.login, self._address.sentinel_login:
            if password := login.get("password"):
                words = words.replace(password, "***")  # a server that doesn't know AUTH quotes its arguments
        return " ".join(words.split())

    def recover(self) -> None:
        if self.failed:
            log.info("Redis at %s is in reach again", self._address)
            self._settled_at = time.monotonic() + SETTLING
        self.up, self.failed = True, False

    async def wait(self, future: asyncio.Future[None], patience: float = float("inf")) -> None:
        """Waits for Redis, for `patience` at most. If the task's allowance runs out first, Redis has failed."""
        spent = _spent.get()
        wait = await self._watch(future, _Wait(time.monotonic() + patience, ALLOWANCE - sum(spent)))
        _spent.set((wait.idle, *spent)[: IN_A_ROW - 1])

    async def is_prompt(self, future: asyncio.Future[None]) -> bool:
        """Whether Redis answers so soon that a call could afford it each time."""
        wait = await self._watch(future, _Wait(float("inf"), ALLOWANCE))
        return wait.answered and wait.idle < ALLOWANCE / IN_A_ROW

    async def _watch(self, future: asyncio.Future[None], wait: _Wait) -> _Wait:
        self._waits[future] = wait
        if not self._ticking:
            self._ticking = True
            asyncio.get_running_loop().call_later(_TICK, self._tick, time.monotonic())
        try:
            await future
        finally:
            del self._waits[future]
        return wait

    def _tick(self, previous: float) -> None:
        now = time.monotonic()
        counted = min(now - previous, _LATE_TICK)
        idle = counted if counted < 2 * _TICK else 0.0
        for future, wait in self._waits.items():
            if future.done():
                continue
            wait.left -= counted
            wait.idle += idle
            if wait.left <= 0:
                self.fail(f"it kept a call waiting for {ALLOWANCE * 1000:.0f} ms")
            elif wait.give_up <= now + _TICK:
                self._abandon(future)
        self._ticking = bool(self._waits)
        if self._ticking:
            asyncio.get_running_loop().call_later(_TICK, self._tick, now)

    def _abandon(self, future: asyncio.Future[None]) -> None:
        if not future.done():
            self._waits[future].answered = False
            future.set_result(None)
