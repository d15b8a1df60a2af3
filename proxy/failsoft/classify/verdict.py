"""The order in which a reply is judged, written once.

The contract's `detect` rules come first, then the built-in ones. What passes, or is imperfect but usable, is then held
to the contract's `reply` section and shaped for the model.
"""

from typing import Literal

from failsoft.classify import disguises, rawjson, rules, schemas, screening, times, trimming
from failsoft.classify.body import Body
from failsoft.classify.cleaning import clean
from failsoft.classify.complaint import Complaint
from failsoft.contract.models import Contract, ReplyShape, Rule
from failsoft.contract.when import Selector
from failsoft.model import IMPERFECT, Call, Data, Reason, Reply, Verdict

_USABLE = IMPERFECT | {None, Reason.SUSPICIOUS}
_RANK = (Reason.SUSPICIOUS, Reason.PARTIAL, Reason.STALE, Reason.EMPTY)
"""When several things are wrong with the data, the first of these is its reason."""
_CONDITIONS = ("if-none-match", "if-modified-since")


def classify(reply: Reply, call: Call, contract: Contract, *, read: bool) -> Verdict:
    """What one attempt came to. `contract` is a folded one, and now is `reply.received`."""
    if reply.stream is not None or reply.interim:
        return Verdict(None, reply, as_of=reply.received)
    if (reply.status != 200 or call.method == "HEAD") and (verdict := _unparsed(reply, call, contract)):
        return verdict
    body = Body(reply, contract.limits.depth)
    if body.flaw is Reason.OVERSIZED and reply.status < 300:
        return Verdict(body.flaw, reply, caveat=f"Its JSON is nested more than {contract.limits.depth} deep.")
    for rule in contract.detect:
        if body.meets(rule.when):
            reason = None if rule.reason == "none" else rule.reason
            if reason in _USABLE:
                return _usable(reason, body, contract, rule, read=False)
            return _failed(reason, body, contract, rule)
    found = _built_in(body, call, contract, read=read)
    if found == "failed":
        return _failed(None, body, contract)
    return _usable(found, body, contract, None, read=read) if found in _USABLE else _failed(found, body, contract)


def _unparsed(reply: Reply, call: Call, contract: Contract) -> Verdict | None:
    """The verdict on a reply that has no whole body, by HTTP's own rules."""
    status = reply.status
    if status == 206 and call.method != "HEAD":
        return _fragment(reply, contract, asked="range" in call.headers)
    asked = status == 304 and any(name in call.headers for name in _CONDITIONS)
    passed_on = 300 <= status < 400 and contract.format == "raw"
    if status in (204, 205) or asked or passed_on or (call.method == "HEAD" and 200 <= status < 300):
        return Verdict(None, reply, as_of=times.fetched(reply))
    return None


def _fragment(reply: Reply, contract: Contract, *, asked: bool) -> Verdict:
    body = Body(reply, contract.limits.depth)
    # PostgREST and its kin page by rows, in whole JSON. A range of bytes may end inside a character.
    whole = body.kind == "json" and not reply.headers.get("content-range", "bytes").startswith("bytes")
    if not whole:
        body.kind, body.content = (
            "text" if body.kind != "binary" and body.content == reply.body else "binary",
            reply.body,
        )
    data, reason = body.data, None if asked else Reason.PARTIAL
    if data and contract.reply.untrusted:
        data, ordered = screening.screen(data)
        reason = Reason.SUSPICIOUS if ordered else reason
    return Verdict(reason, reply, data or (None if asked else Data("text", b"")), times.fetched(reply))


def _built_in(body: Body, call: Call, contract: Contract, *, read: bool) -> Reason | Literal["failed"] | None:
    """A reason, or `failed` if the reply's own words must tell which."""
    reply = body.reply
    if reply.is_error or not 200 <= reply.status < 300:
        return "failed"
    if body.kind == "json":
        if body.content == b"null":
            return Reason.BLANK if read else None
        if sign := disguises.sign(body):
            return Reason.PARTIAL if sign is disguises.Sign.INCOMPLETE else "failed"
        return "failed" if reply.headers.get("content-type", "").startswith("application/problem+") else None
    accept = call.headers.get("accept", "")
    wants_json = body.label == "json" or _reads_json(contract.reply) or ("json" in accept and "html" not in accept)
    if not body.content or body.content.isspace():
        return Reason.BLANK if read and reply.status == 200 and (wants_json or body.label == "none") else None
    if body.kind == "text" and rules.is_page(body):
        found = None if "html" in accept else rules.page_failure(body)
        return found or (Reason.MALFORMED if wants_json else None)
    return body.flaw or ("failed" if body.kind == "text" and rules.is_error_text(body) else None)


def _reads_json(shape: ReplyShape) -> bool:
    return bool(shape.schema_) or any(each and "body" in each.roots for each in (shape.rows, shape.select, shape.as_of))


def _failed(reason: Reason | None, body: Body, contract: Contract, rule: Rule | None = None) -> Verdict:
    reply, complaint = body.reply, _complaint(body, rule)
    reason = reason or rules.failure(reply, complaint)
    wait = times.wait(body.select(rule.retry_after), reply.received) if rule and rule.retry_after else None
    if wait is None:
        wait = times.asked_wait(reply, complaint)
    if wait is None and reason in (Reason.RATE_LIMITED, Reason.QUOTA_EXHAUSTED):
        wait = times.reset_wait(reply)
    if reason is Reason.MALFORMED and (reply.status < 400 and not rule):
        page = body.kind == "text" and rules.is_page(body)
        caveat = "It sent a web page instead of data." if page else "Its JSON is broken or cut short."
        if reply.status >= 300:
            caveat = "It answered with a redirect that was not followed."
        if not page and body.label != "none" and reply.status < 300:  # the start of broken data is no explanation
            complaint.message = ""
        return Verdict(reason, reply, detail=_detail(complaint.message, contract), caveat=caveat, retry_after=wait)
    detail = _detail(complaint.message, contract)
    if reason is Reason.RATE_LIMITED and reply.status < 300 and disguises.carries_data(body):
        return Verdict(reason, reply, body.data, times.fetched(reply), detail, retry_after=wait)
    return Verdict(reason, reply, detail=detail, retry_after=wait)


def _complaint(body: Body, rule: Rule | None) -> Complaint:
    complaint = Complaint.of(body)
    if rule and rule.detail:
        complaint.message = Complaint.within(body.select(rule.detail)).message or complaint.message
    return complaint


def _detail(message: str, contract: Contract) -> str | None:
    if contract.reply.untrusted and screening.gives_orders(message):
        return None
    detail = clean(message)
    return None if detail and contract.reply.untrusted and screening.gives_orders(detail) else detail


def _usable(reason: Reason | None, body: Body, contract: Contract, rule: Rule | None, *, read: bool) -> Verdict:
    """Holds data to the contract's `reply` section. `read` says whether finding nothing is worth a reason."""
    reply, shape = body.reply, contract.reply
    found = {reason}
    # A write may answer with nothing, and a rule that says `empty` or `none` may be about a body of another shape.
    held = bool(body.content) and not (rule and reason in (None, Reason.EMPTY) and reply.status >= 300)
    if held and reason is None and (shape.schema_ or shape.rows or shape.select) and (unfit := _unfit(body, contract)):
        return unfit
    if read and _is_empty(body, shape.rows):
        found.add(Reason.EMPTY)
    as_of = times.fetched(reply)
    if shape.as_of and held:
        if (declared := times.instant(body.select(shape.as_of))) is not None:
            as_of = min(declared, reply.received)
        elif Reason.EMPTY not in found:
            return Verdict(Reason.MALFORMED, reply, caveat=f"It gives no time at {shape.as_of.source}.")
    too_old = contract.freshness is not None and reply.received - as_of > contract.freshness
    if too_old or rules.is_stale(reply.headers):
        found.add(Reason.STALE)
    data, caveat = body.data, None
    if data and (shape.select or shape.max_chars or shape.untrusted):
        data, caveat = _shaped(data, body, contract, found, selects=held and reason is not Reason.EMPTY)
        if data is None:
            return Verdict(Reason.OVERSIZED, reply, caveat=caveat)
    if len(found) == 1 and reason is None:
        return Verdict(None, reply, data, as_of)
    detail = _detail(_partial_message(body, rule), contract) if reason is Reason.PARTIAL or rule else None
    return Verdict(
        next(each for each in _RANK if each in found), reply, data or Data("text", b""), as_of, detail, caveat
    )


def _partial_message(body: Body, rule: Rule | None) -> str:
    """Beside real data, only a member that is named for errors is taken to explain anything."""
    if rule and rule.detail:
        return Complaint.within(body.select(rule.detail)).message
    errors = body.slice(("errors",)) or body.slice(("error",))
    return Complaint.within({"errors": rawjson.parse(errors)}).message if errors and len(errors) < rawjson.WIDE else ""


def _unfit(body: Body, contract: Contract) -> Verdict | None:
    shape = contract.reply
    if body.kind != "json" and _reads_json(shape) and not (body.kind == "text" and _describes_text(shape)):
        return Verdict(Reason.MALFORMED, body.reply, caveat="It is not the JSON that was expected.")
    if shape.schema_ and (fault := schemas.misfit(shape.schema_, body.parsed if body.kind == "json" else body.text)):
        caveat = "It does not have the expected shape."
        return Verdict(Reason.MALFORMED, body.reply, detail=_detail(fault, contract), caveat=caveat)
    return None


def _describes_text(shape: ReplyShape) -> bool:
    return shape.schema_ is not None and shape.schema_.source.get("type") == "string"


def _is_empty(body: Body, rows: Selector | None) -> bool:
    if rows is None:
        return body.kind == "json" and body.content[0] in b"[{" and not body.top and rawjson.is_hollow(body.content)
    if rows.path and rows.path[0] == "body":
        return rawjson.is_hollow(body.slice(rows.path[1:]) or b"null")
    return body.select(rows) in (None, "", [], {})


def _shaped(
    data: Data, body: Body, contract: Contract, found: set[Reason | None], *, selects: bool
) -> tuple[Data | None, str | None]:
    """Selects, trims and screens, adding to `found`. `format: raw` sends the whole body, so there it only screens."""
    shape, caveat = contract.reply, None
    if contract.format != "raw":
        rows = shape.rows.path[1:] if shape.rows and shape.rows.path else ()
        if shape.select and selects:
            selected = bytes(body.select_json(shape.select))
            if selected != b"null":
                data, rows = Data("json", selected), rows[len(shape.select.path or rows * 2) - 1 :]
            else:  # `data` is never null, and what the contract did not select stays out
                data = Data("json", b"[]")
                found.add(Reason.EMPTY)
        if shape.max_chars:
            kept, caveat = trimming.trim(data, shape.max_chars, rows)
            if kept is None:
                return None, caveat
            data = kept
            found.update([Reason.PARTIAL] if caveat else [])
    if shape.untrusted:
        data, ordered = screening.screen(data)
        found.update([Reason.SUSPICIOUS] if ordered else [])
    return data, caveat
