"""What a turn remembers about calls that the model may make again: doubtful writes, and calls that keep being rejected.

These notes live in the turn's journal beside its calls, so one trip to the store both admits a call and fetches them.
"""

from dataclasses import dataclass

from failsoft.flight import Flight
from failsoft.model import Call, Effect, Reason, Record, Status, Verdict
from failsoft.store import Codec

LOOP = 3


@dataclass(frozen=True, slots=True)
class _Doubt:
    reason: Reason
    key: str | None


@dataclass(frozen=True, slots=True)
class _Streak:
    count: int
    since_write: str = ""
    """The turn's last write at the time. A later one may have made the same call right."""


_DOUBT, _STREAK, _WRITE = Codec(_Doubt), Codec(_Streak), Codec(str)


def names(call: Call, same: str) -> tuple[str, str, str, str]:
    """Of the notes on this call's doubt, its rejections, its tool's invalid requests, and the last write."""
    return f"doubt:{same}", f"rejected:{same}", f"invalid:{call.tool}:{call.operation or ''}", "write"


def check(flight: Flight) -> Verdict | None:
    """Holds back a call that must not be sent again, and readies one that may."""
    if not flight.past:
        return None
    doubted, rejected, invalid, _ = names(flight.call, flight.sameness)
    if doubt := _DOUBT.decode(flight.past.get(doubted)):
        flight.touched, flight.key = True, doubt.key
        if flight.effect is Effect.WRITE:
            return Verdict(doubt.reason, caveat="This same call was made before in this turn, so it was not sent.")
    flight.stuck = _streak(flight, invalid) >= LOOP - 1
    return Verdict(Reason.LOOP) if _streak(flight, rejected) >= LOOP else None


def notes(flight: Flight, record: Record) -> dict[str, bytes | None]:
    """What changes in the turn's notes now that the call has ended."""
    reason = record.failure.reason if record.failure else None
    if not flight.place or not (reason or record.wrote or flight.past):
        return {}
    doubted, rejected, invalid, write = names(flight.call, flight.sameness)
    changes: dict[str, bytes | None] = {}
    if record.wrote and record.source:
        changes |= {doubted: None, write: _WRITE.encode(record.id)}
    elif record.wrote:
        changes[doubted] = _DOUBT.encode(_Doubt(reason or Reason.TIMEOUT, flight.key))
    if reason is not Reason.LOOP:
        changes[rejected] = _extend(flight, rejected) if record.status is Status.REJECTED else None
        changes[invalid] = _extend(flight, invalid) if reason is Reason.INVALID_REQUEST else None
    return changes


def _last_write(flight: Flight) -> str:
    return _WRITE.decode(flight.past.get("write")) or ""


def _streak(flight: Flight, name: str) -> int:
    streak = _STREAK.decode(flight.past.get(name))
    return streak.count if streak and streak.since_write == _last_write(flight) else 0


def _extend(flight: Flight, name: str) -> bytes:
    return _STREAK.encode(_Streak(_streak(flight, name) + 1, _last_write(flight)))
