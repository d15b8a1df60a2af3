import asyncio

import pytest

from failsoft.timing import Clock, Countdown, Window
from tests.support.virtual import now, virtual

CLOCK = Clock(now, now)


async def run_out(countdown, first):
    """The time at which `countdown` ends a wait that begins with `first`."""
    try:
        with countdown:
            await first()
            await asyncio.sleep(1000)
    except TimeoutError:
        return now()


@pytest.mark.parametrize(("whole", "ends"), [(100, 18), (15, 14)])
@virtual
async def test_a_restart_gives_the_time_again_but_never_past_the_outer_limit(whole, ends):
    inner = Countdown(CLOCK, 10, Countdown(CLOCK, whole), margin=1)

    async def progress():
        await asyncio.sleep(8)
        inner.restart()

    assert await run_out(inner, progress) == ends


@virtual
async def test_overlapping_pauses_stop_both_limits_until_the_last_one_ends():
    outer = Countdown(CLOCK, 12)
    inner = Countdown(CLOCK, 10, outer)

    async def ask(seconds):
        with inner.paused():
            await asyncio.sleep(seconds)

    with outer:
        assert await run_out(inner, lambda: asyncio.gather(ask(50), ask(100))) == 110
    assert outer.left == 2


@virtual
async def test_a_window_forgets_what_is_older_than_its_span():
    window, totals = Window(CLOCK, 10), []
    for _ in range(4):
        window.add()
        await asyncio.sleep(4)
        totals.append(window.total)
    assert totals == [1, 2, 2, 2]


@virtual
async def test_countdowns_that_share_a_far_off_timer_each_end_on_time():
    async def begin(after, seconds):
        await asyncio.sleep(after)
        return await run_out(Countdown(CLOCK, seconds), lambda: asyncio.sleep(0))

    plans = [(0, 10.99), (0, 10), (0.5, 10), (6.9, 3.1), (7.98, 3.01), (9, 1.5), (0, 3)]
    assert await asyncio.gather(*(begin(*plan) for plan in plans)) == pytest.approx([sum(plan) for plan in plans])
