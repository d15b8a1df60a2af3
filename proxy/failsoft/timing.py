"""Time, passed in so that policies can be tested without waiting."""

import asyncio
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from types import TracebackType
from typing import Self


@dataclass(frozen=True, slots=True)
class Clock:
    now: Callable[[], float] = time.time
    """For ages and records."""
    ticks: Callable[[], float] = time.monotonic
    """For durations: it never jumps."""


class Countdown:
    """A time limit that can start over (a tool reports progress) or stand still (a person is being asked).

    One that runs `within` another ends at least `margin` before it. `async with` enforces it, by `TimeoutError`.
    """

    __slots__ = ("_ends", "_margin", "_paused_at", "_pauses", "_seconds", "_ticks", "_timeout", "_within", "shortened")

    def __init__(self, clock: Clock, seconds: float, within: "Countdown | None" = None, margin: float = 0) -> None:
        self._ticks, self._seconds, self._within, self._margin = clock.ticks, seconds, within, margin
        self._timeout: asyncio.Timeout | None = None
        self._pauses, self._paused_at = 0, 0.0
        self.restart()

    @property
    def left(self) -> float:
        return self._ends - self._now()

    def restart(self) -> None:
        room = self._within.left - self._margin if self._within else self._seconds
        self.shortened = room < self._seconds
        self._ends = self._now() + min(room, self._seconds)
        self._arm()

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Stops this countdown, and those that it runs within."""
        with self._within.paused() if self._within else nullcontext():
            self._paused_at = self._now()
            self._pauses += 1
            self._arm()
            try:
                yield
            finally:
                self._pauses -= 1
                if not self._pauses:
                    self._ends += self._ticks() - self._paused_at
                    self._arm()

    def _now(self) -> float:
        return self._paused_at if self._pauses else self._ticks()

    def _arm(self) -> None:
        if self._timeout and not self._timeout.expired():
            self._timeout.reschedule(None if self._pauses else asyncio.get_running_loop().time() + self.left)

    async def __aenter__(self) -> Self:
        self._timeout = await asyncio.timeout(self.left).__aenter__()
        return self

    async def __aexit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        timeout, self._timeout = self._timeout, None
        assert timeout
        await timeout.__aexit__(kind, error, trace)


class Window:
    """How many things happened in the last `span` seconds, to within one slot, in constant memory."""

    __slots__ = ("_count", "_slots", "_step", "_ticks", "_total")

    def __init__(self, clock: Clock, span: float, slots: int = 10) -> None:
        self._ticks, self._step, self._count = clock.ticks, span / slots, slots
        self._slots: deque[list[int]] = deque()
        self._total = 0

    def add(self) -> None:
        slot = self._advance()
        if not self._slots or self._slots[-1][0] != slot:
            self._slots.append([slot, 0])
        self._slots[-1][1] += 1
        self._total += 1

    @property
    def total(self) -> int:
        self._advance()
        return self._total

    def clear(self) -> None:
        self._slots.clear()
        self._total = 0

    def _advance(self) -> int:
        slot = int(self._ticks() / self._step)
        while self._slots and self._slots[0][0] <= slot - self._count:
            self._total -= self._slots.popleft()[1]
        return slot
