"""Short ways to write messages."""

import json

TRACE = """Traceback (most recent call last):
  File "/srv/tool/app.py", line 31, in query
    rows = db.execute(sql).fetchall()
sqlite3.OperationalError: no such column: quarter"""


def system(content, **more):
    return {"role": "system", "content": content, **more}


def user(content, **more):
    return {"role": "user", "content": content, **more}


def says(content, **more):
    return {"role": "assistant", "content": content, **more}


def call(name, arguments=(), id="c"):
    written = arguments if isinstance(arguments, str) else json.dumps(dict(arguments), ensure_ascii=False)
    return {"id": id, "type": "function", "function": {"name": name, "arguments": written}}


def asks(*calls):
    return {"role": "assistant", "content": None, "tool_calls": list(calls)}


def result(content, id="c", **more):
    written = content if isinstance(content, str) else json.dumps(content, ensure_ascii=False)
    return {"role": "tool", "tool_call_id": id, "content": written, **more}


def used(name, arguments, content, **more):
    """A call and its result."""
    return [asks(call(name, arguments)), result(content, **more)]


def ok(data, tool="stock", **meta):
    return {"status": "ok", "tool": tool, "degraded": None, "data": data, "meta": {"attempts": 1, **meta}}


def failed(status="rejected", reason="invalid_request", next="revise_call", tool="stock", **more):
    failure = {"reason": reason, "severity": "recoverable", "action": "refuse", "next": next, **more}
    return {"status": status, "tool": tool, "degraded": None, "failure": failure, "meta": {"attempts": 1}}
