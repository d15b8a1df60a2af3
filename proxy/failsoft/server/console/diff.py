"""A checkpoint's messages, and how they differ from another's. A context changes by whole messages, not by lines."""

import asyncio
import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from itertools import takewhile
from typing import Literal

from starlette.requests import Request
from starlette.responses import Response

from failsoft.chat.messages import Message, calls, text
from failsoft.context import Checkpoint, Kind
from failsoft.server.console.site import Leaf, Site

_PER_PAGE = 100
_LONGEST_TEXT = 4000
_MOST_MATCHED = 300
"""Matching can take cubic time. Past this many changed messages, all count as replaced."""

Change = Literal["same", "added", "removed"]


@dataclass(frozen=True, slots=True)
class Row:
    change: Change
    index: int
    message: Message
    findings: Sequence[Kind]

    @property
    def role(self) -> str:
        return str(self.message.get("role"))[:40]

    @property
    def text(self) -> str:
        """Its words and tool calls. A message that has neither, such as an image, is shown as its JSON."""
        parts = [text(self.message), *(f"→ {call.name} {call.arguments}" for call in calls(self.message))]
        whole = "\n".join(filter(None, parts)) or json.dumps(self.message, ensure_ascii=False)
        over = len(whole) - _LONGEST_TEXT
        return f"{whole[:_LONGEST_TEXT]}… ({over:,} more characters)" if over > 0 else whole


@dataclass(frozen=True, slots=True)
class Gap:
    """Messages that both have, left out."""

    size: int
    change: Literal["gap"] = "gap"


async def page(site: Site, request: Request) -> Response:
    conversation, asked = request.query_params.get("conversation", "")[:128], request.query_params
    listed = await site.checkpoints.list(conversation)
    new, after = await _read(site, conversation, listed, asked.get("id", ""))
    old, before = await _read(site, conversation, listed, asked["since"]) if asked.get("since") else (None, [])
    rows = await asyncio.to_thread(lambda: list(_rows(old, before, new, after)))
    return await site.render(
        request,
        "checkpoint",
        conversation=conversation,
        listed=listed,
        old=old,
        new=new,
        leaf=Leaf.of(rows, _PER_PAGE, request),
        added=sum(row.change == "added" for row in rows),
        removed=sum(row.change == "removed" for row in rows),
    )


def changes(before: Sequence[Message], after: Sequence[Message]) -> Iterator[tuple[Change, range]]:
    """Runs of places: in `before` for what was removed, and else in `after`."""
    old, new = ([json.dumps(message, sort_keys=True) for message in side] for side in (before, after))
    head = _shared(old, new)
    tail = _shared(old[head:][::-1], new[head:][::-1])
    gone, come = range(head, len(old) - tail), range(head, len(new) - tail)
    runs: list[tuple[Change, range]] = [("removed", gone), ("added", come)]
    if max(len(gone), len(come)) <= _MOST_MATCHED:
        matcher = SequenceMatcher(None, old[head : gone.stop], new[head : come.stop], autojunk=False)
        runs = []
        for tag, a, b, c, d in matcher.get_opcodes():
            runs += [("same", come[c:d])] if tag == "equal" else [("removed", gone[a:b]), ("added", come[c:d])]
    runs = [("same", range(head)), *runs, ("same", range(come.stop, len(new)))]
    return (run for run in runs if run[1])


def _shared(old: Sequence[str], new: Sequence[str]) -> int:
    return sum(takewhile(bool, map(str.__eq__, old, new)))


def _rows(
    old: Checkpoint | None, before: Sequence[Message], new: Checkpoint, after: Sequence[Message]
) -> Iterator[Row | Gap]:
    def row(change: Change, index: int) -> Row:
        checkpoint, messages = (old or new, before) if change == "removed" else (new, after)
        return Row(
            change, index, messages[index], [found.kind for found in checkpoint.findings if found.index == index]
        )

    if old is None:
        yield from (row("same", index) for index in range(len(after)))
        return
    for change, places in changes(before, after):
        if change == "same" and len(places) > 3:
            yield from (row(change, places[0]), Gap(len(places) - 2), row(change, places[-1]))
        else:
            yield from (row(change, index) for index in places)


async def _read(
    site: Site, conversation: str, listed: Sequence[Checkpoint], id: str
) -> tuple[Checkpoint, Sequence[Message]]:
    for checkpoint in listed:
        if checkpoint.id == id and (messages := await site.checkpoints.read(conversation, checkpoint)) is not None:
            return checkpoint, messages
    raise site.absent("This conversation has no such checkpoint. Only its latest are kept, for a day.")
