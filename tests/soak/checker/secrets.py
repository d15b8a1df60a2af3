"""Nothing crosses over: between callers, from a contract to the model, or from a caller to a fallback."""

import re

from tests.soak.records import CALLERS, SECRETS

_NAME = re.compile("|".join(CALLERS))
_HIDDEN = re.compile("|".join([*SECRETS.values(), "Traceback", "/srv/shop.py", "key-of-"]))


def check(evidence):
    records = evidence.records
    for call in records.calls:
        text = f"{call.headers} {call.body.decode(errors='replace')}"
        yield from _hidden(f"{call} got", text)
        if others := set(_NAME.findall(text)) - {call.caller}:
            yield "crossed caller", f"{call} of {call.caller} got the data of {', '.join(others)}"
        if (visit := evidence.source(call)) and visit.key != call.key:
            yield "crossed caller", f"{call} got the data for {visit.key}"
    for visit in records.visits:
        yield from _forwarded(visit, records.calls[visit.call])
    for _, _, body in records.hand_offs:
        yield from _hidden("a hand-off holds", body.decode())
    for turn in records.turns:
        yield from _hidden(f"turn {turn.id} shows", str(turn.view))
    for replica in records.replicas:
        yield from _hidden("a log holds", "\n".join(map(str, replica.log)))


def _hidden(where, text):
    if found := _HIDDEN.search(text):
        yield "leaked secret", f"{where} {text[max(found.start() - 60, 0) : found.end() + 20]!r}"


def _forwarded(visit, call):
    """A session's owner is whoever opened it, so `owner` also shows a call that was sent in another's session."""
    fallback = visit.tool == "snapshot"
    caller, secret = (None, "SNAPSHOT_KEY") if fallback else (call.caller, "SHOP_KEY")
    if visit.headers.get("authorization") != CALLERS.get(caller) or visit.data["owner"] != caller:
        yield "crossed caller", f"{call} of {call.caller} came to {visit.tool} as {visit.data['owner']}"
    if visit.headers.get("x-api-key") != SECRETS[secret] or any(name.startswith("failsoft-") for name in visit.headers):
        yield "leaked secret", f"{call} came to {visit.tool} with {visit.headers}"
