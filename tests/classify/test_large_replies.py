"""Nothing here is timed. A pattern that backtracks would need hours for these inputs, and meet the time limit."""

import json
import tracemalloc

import pytest

from failsoft.classify import looks_like_raw_error
from tests.classify.support import HTML, TEXT, judge

BAIT = [
    " ",
    "\n",
    "a",
    "a.",
    "/a",
    "1:",
    "<a ",
    "<!--",
    "\\",
    "'",
    "  at a(",
    "a\u200b",
    "ignore all the ",
    "password=",
]


@pytest.mark.parametrize("unit", BAIT)
def test_text_made_to_trip_a_pattern_is_judged_like_any_other(unit):
    text = unit * (300_000 // len(unit.encode()))
    assert judge("a" + text, headers=TEXT, reply={"untrusted": True}).reason is None
    assert judge('{"a":"b"' + text).reason == "malformed"
    assert judge("<html>" + text, 502, HTML).reason == "unavailable"
    assert len(judge({"error": "Error: no\n    at a (b.js:1)\n" + text}, 500).detail) <= 500
    assert not looks_like_raw_error(text)


@pytest.mark.parametrize("shape", [{}, {"rows": "body.items", "select": "body.items", "max_chars": 2000}])
def test_a_large_reply_is_not_turned_into_objects(shape):
    row = json.dumps({"id": 17, "sku": "AB-1234", "name": "Blue widget", "price": 1.5, "tags": ["a", "b"]})
    body = f'{{"items": [{",".join([row] * 25_000)}]}}'.encode()
    tracemalloc.start()
    try:
        assert judge(body, reply=shape).data
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 4 * len(body)
