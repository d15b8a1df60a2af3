"""A session's GET stream, on which the server speaks unasked.

It is the sidecar's to keep open: clients try again only once or twice, and a server may be away for longer.
"""

import asyncio
from collections.abc import Callable

from failsoft.route import Route
from failsoft.server.mcp.request import Visit
from failsoft.upstream.mcp import rpc
from failsoft.upstream.mcp.channel import Answer, Failed

FIRST_PAUSE, LONGEST_PAUSE = 0.25, 5.0


async def follow(visit: Visit, current: Callable[[], Route | None]) -> Answer:
    """Relays for as long as the server has a stream to give. `current` is the tool's route, across reloads."""
    pause, missed = FIRST_PAUSE, False

    async def opened() -> None:
        nonlocal pause, missed
        await visit.line.open()
        if missed:  # the tools that the client knows are those from before, or a stand-in
            await visit.line.say(rpc.notification("notifications/tools/list_changed"))
        pause, missed = FIRST_PAUSE, False

    while route := current():
        visit.route = route
        try:
            answer = await visit.upstream.transport.listen(visit.channel, opened, visit.contract.limits.reply)
        except Failed:
            answer = Answer(503)
        # A server answers 409 until it notices that the stream before this one is gone.
        if 300 <= answer.status < 500 and answer.status not in (409, 429):
            if missed:
                await opened()
            return answer
        missed = missed or answer.status != 200
        await visit.line.open()
        await asyncio.sleep(pause)
        pause = min(2 * pause, LONGEST_PAUSE)
    return Answer(404)
