"""The tools that nginx can't play: a slow one, one with a slow tail, and an MCP server that costs next to nothing."""

import asyncio
import json
import random
from collections import Counter

SLOW = 0.2
TAIL, USUAL = 0.5, 0.02


def catalogue(size):
    """About `size` bytes of JSON, as records."""
    row = {"sku": "AB-000000", "name": "Desk lamp, brushed steel", "qty": 7, "price": 19.99, "tags": ["home", "light"]}
    rows = [row | {"sku": f"AB-{number:06}"} for number in range(size // (len(json.dumps(row)) + 2))]
    return json.dumps({"items": rows, "total": len(rows)}).encode()


BODY = catalogue(1024)
_WHOLE = {"resultType": "complete", "ttlMs": 3_600_000, "cacheScope": "public"}
_RESULTS = {
    "server/discover": {**_WHOLE, "supportedVersions": ["2026-07-28"], "capabilities": {"tools": {}}},
    "tools/list": {**_WHOLE, "tools": [{"name": "stock", "inputSchema": {"type": "object"}}]},
    "tools/call": {"resultType": "complete", "content": [{"type": "text", "text": BODY.decode()}]},
}
_ENCODED = {method: json.dumps(result).encode() for method, result in _RESULTS.items()}
_chance, _requests = random.Random(0), Counter()


async def app(scope, receive, send):
    kind, body = scope["path"].split("/")[1], BODY
    _requests[kind] += 1
    if kind == "mcp":
        if not (request := await read(receive)):  # wrk left in the middle of it
            return
        message = json.loads(request)
        body = b'{"jsonrpc":"2.0","id":%s,"result":%s}' % (
            json.dumps(message["id"]).encode(),
            _ENCODED[message["method"]],
        )
    elif kind == "requests":
        body = json.dumps(_requests).encode()
    else:
        await asyncio.sleep(SLOW if kind == "slow" else TAIL if _chance.random() < 0.05 else USUAL)
    await answer(send, 200, [(b"content-type", b"application/json"), (b"content-length", b"%d" % len(body))], body)


async def read(receive):
    body, more = b"", True
    while more:
        message = await receive()
        body, more = body + message.get("body", b""), message.get("more_body")
    return body


async def answer(send, status, headers, body):
    await send({"type": "http.response.start", "status": status, "headers": headers})
    await send({"type": "http.response.body", "body": body})
