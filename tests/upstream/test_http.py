import gzip
import zlib

import pytest

from tests.support.tool import hang, head, raw, reply

JSON = [("content-type", "application/json")]
TEXT = b"line\n" * 2000
ONCE = {"attempts": 1}


def moved(status, to):
    return reply(status=status, headers={"location": to})


def coded(coding, body):
    return reply(body=body, headers={"content-type": "text/plain", "content-encoding": coding})


async def stalls(seen, writer):
    writer.write(head(200, [*JSON, ("content-length", 100)]) + b"{")


@pytest.mark.parametrize(
    ("step", "reason"),
    [
        (hang, "timeout"),
        (stalls, "interrupted"),
        (raw(head(200, [*JSON, ("content-length", 100)]) + b"[1]"), "interrupted"),
        (raw(head(200, [*JSON, ("transfer-encoding", "chunked")]) + b"3\r\n[1]\r\n"), "interrupted"),
        (raw(b"SSH-2.0-OpenSSH\r\n\r\n"), "malformed"),
        (coded("gzip", gzip.compress(TEXT)[:-12]), "malformed"),
        (coded("deflate", zlib.compress(TEXT)[:-6]), "malformed"),
        (coded("gzip", TEXT), "malformed"),
        (coded("unheard-of", TEXT), "malformed"),
        (moved(302, "/again"), "malformed"),
    ],
)
async def test_each_way_of_breaking_on_the_wire_has_its_reason(front, tool, step, reason):
    sidecar = await front(retry=ONCE, upstream={"timeout": "500ms" if step in (hang, stalls) else "9s"})
    tool.script(step)
    assert (await sidecar.call("stock"))["failure"]["reason"] == reason


async def test_a_write_to_a_closed_port_never_left_and_its_address_is_not_shown(front, tool):
    sidecar = await front()
    await tool.stop()
    envelope = await sidecar.call("stock", "POST")
    assert (envelope["failure"]["reason"], envelope["meta"]["attempts"]) == ("unavailable", 3)
    assert "write" not in envelope["failure"]
    assert "localhost" not in str(envelope)


@pytest.mark.parametrize(("coding", "compress"), [("gzip", gzip.compress), ("deflate", zlib.compress)])
async def test_compressed_replies_are_read(front, tool, coding, compress):
    sidecar = await front(format="raw")
    tool.script(coded(coding, compress(TEXT)))
    response = await sidecar.get("/tools/stock", headers={"accept-encoding": "br, gzip, zstd"})
    assert (response.content, "content-encoding" in response.headers) == (TEXT, False)
    assert tool.seen[0].headers["accept-encoding"] == "gzip"


@pytest.mark.parametrize(
    "step",
    [
        coded("gzip", gzip.compress(TEXT + b"!")),
        coded("deflate", zlib.compress(TEXT + b"!")),
        raw(head(200, [("connection", "close")]) + TEXT + b"!"),
        lambda seen, writer: stalls(seen, writer.write(head(200, [("content-length", 10**12)])) or writer),
    ],
)
async def test_a_reply_past_the_limit_is_oversized_and_is_not_retried(front, tool, step):
    sidecar = await front(limits={"reply": len(TEXT)})
    tool.script(step, coded("identity", TEXT))
    assert (await sidecar.call("stock"))["failure"]["reason"] == "oversized"
    assert (await sidecar.call("stock"))["data"] == TEXT.decode()


async def test_a_connection_is_reused(front, tool):
    ports = []

    async def note(seen, writer):
        ports.append(writer.get_extra_info("peername")[1])
        await reply({"qty": 7})(seen, writer)

    sidecar = await front()
    tool.script(note)
    for _ in range(5):
        await sidecar.call("stock")
    assert len(set(ports)) < 5


async def test_a_redirect_within_the_origin_keeps_the_credentials(front, tool):
    sidecar = await front(upstream={"headers": {"Authorization": "ours"}})
    tool.script(moved(301, "/new%2Fplace?sig=a%2Bb%7E"), reply({"qty": 7}))
    assert (await sidecar.call("stock"))["status"] == "ok"
    assert (tool.seen[1].target, tool.seen[1].headers["authorization"]) == ("/new%2Fplace?sig=a%2Bb%7E", "ours")


@pytest.mark.parametrize("listed", [True, False])
async def test_one_to_another_origin_is_followed_only_if_listed_and_then_without_them(front, tool, new_tool, listed):
    other = await new_tool()
    sidecar = await front(upstream={"headers": {"X-Ours": "a"}, "follow_to": [other.url] if listed else []})
    tool.script(moved(302, other.url))
    envelope = await sidecar.call("stock", headers={"X-Theirs": "b", "Cookie": "c=1"})
    assert envelope["status"] == ("ok" if listed else "refused")
    assert [{"x-ours", "x-theirs", "cookie"} & seen.headers.keys() for seen in other.seen] == [set()] * listed


@pytest.mark.parametrize(
    ("status", "second", "outcome"), [(307, [("POST", b"x")], "ok"), (303, [("GET", b"")], "ok"), (301, [], "refused")]
)
async def test_a_redirected_write_is_never_reported_done_on_the_strength_of_a_mere_get(
    front, tool, status, second, outcome
):
    sidecar = await front()
    tool.script(moved(status, "/other"), reply({"id": 1}))
    assert (await sidecar.call("stock", "POST", content=b"x"))["status"] == outcome
    assert [(seen.method, seen.body) for seen in tool.seen[1:]] == second


async def test_a_write_whose_second_hop_cannot_connect_is_not_resent(front, tool, new_tool):
    other = await new_tool()
    await other.stop()
    sidecar = await front(upstream={"follow_to": [other.url]})
    tool.script(moved(303, other.url))
    assert ((await sidecar.call("stock", "POST"))["failure"]["write"], len(tool.seen)) == ("unknown", 1)


@pytest.mark.parametrize("coding", ["UTF-8", "none", "Identity"])
async def test_a_content_encoding_that_names_no_compression_is_passed_over(front, tool, coding):
    tool.script(coded(coding, b"seven"))
    assert (await (await front()).call("stock"))["data"] == "seven"


@pytest.mark.parametrize(
    "step",
    [
        reply("Too many requests"),
        reply("Error: rate limit exceeded on job 7"),
        reply(body=b"Too many requests", headers={"content-type": "text/plain"}),
        reply(body=b"Traceback (most recent call last):\nKeyError: 'x'", headers={"content-type": "text/plain"}),
    ],
)
async def test_a_write_whose_success_only_reads_like_an_error_is_neither_resent_nor_denied(front, tool, step):
    sidecar = await front()
    tool.script(step)
    envelopes = [await sidecar.call("stock", "POST", turn="t") for _ in range(2)]
    assert ([each["failure"].get("write") for each in envelopes], len(tool.seen)) == (["unknown"] * 2, 1)
