"""In front of servers that we did not write, and behind a client that we did not write."""

import asyncio
import json
import sys

import pytest
from github import Auth, Github

from tests.support import free_port
from tests.support.servers import nginx, started


@pytest.fixture(scope="module")
def httpbin():
    port = free_port()
    with started([sys.executable, "-m", "flask", "--app", "httpbin:app", "run", "--port", str(port)], port):
        yield f"http://127.0.0.1:{port}"


@pytest.mark.parametrize(
    ("path", "reason"),
    [
        *(
            (path, None)
            for path in ("get", "gzip", "deflate", "html", "xml", "encoding/utf8", "image/png", "status/204")
        ),
        *((path, None) for path in ("redirect/3", "absolute-redirect/2", "stream-bytes/9999", "robots.txt")),
        *(("status/500", "server_error"), ("status/503", "unavailable"), ("status/429", "rate_limited")),
        *(("basic-auth/a/b", "auth"), ("status/404", "not_found"), ("status/418", "invalid_request")),
        *(("redirect/9", "malformed"), ("delay/3", "timeout"), ("drip?duration=4&numbytes=4&delay=0", "interrupted")),
    ],
)
async def test_httpbin(front, httpbin, path, reason):
    timeout = "1s" if reason in ("timeout", "interrupted") else "20s"
    sidecar = await front(upstream={"url": httpbin, "timeout": timeout}, retry={"attempts": 1})
    envelope = await sidecar.call(f"stock/{path}")
    assert envelope.get("failure", {}).get("reason") == reason


async def test_httpbin_sees_the_request_as_sent_and_cannot_echo_the_secret(front, httpbin):
    sidecar = await front(upstream={"url": httpbin, "headers": {"X-Api-Key": "${KEY}"}}, env={"KEY": "k-123456789"})
    echo = (await sidecar.call("stock/anything?q=灯&q=b", "PATCH", json={"n": 1}))["data"]
    assert (echo["method"], echo["args"], echo["json"]) == ("PATCH", {"q": ["灯", "b"]}, {"n": 1})
    assert echo["headers"]["X-Api-Key"] == "[redacted]"


async def test_nginx_through_its_own_error_pages_and_its_death(front, tmp_path):
    port = free_port()
    (tmp_path / "stock.json").write_text('{"qty": 7}')
    locations = f"""
        location /gateway {{ proxy_pass http://127.0.0.1:{free_port()}; }}
        location /limited {{ limit_req zone=slow; limit_req_status 429; try_files /stock.json =404; }}
        location /hangs-up {{ return 444; }}"""
    sidecar = await front(upstream={"url": f"http://127.0.0.1:{port}"}, failures={"unavailable": {"do": ["cache"]}})
    settings = "gzip on; gzip_types *; gzip_min_length 1; limit_req_zone $host zone=slow:1m rate=1r/m;"
    with nginx(tmp_path, port, locations, settings):
        paths = ("stock.json", "missing", "gateway", "limited", "limited", "hangs-up")
        envelopes = [await sidecar.call(f"stock/{path}") for path in paths]
    reasons = [envelope.get("failure", {}).get("reason") for envelope in envelopes]
    assert reasons == [None, "not_found", "unavailable", None, "rate_limited", "interrupted"]
    assert "<" not in json.dumps(envelopes)
    copy = await sidecar.call("stock/stock.json")
    assert (copy["status"], copy["data"]) == ("degraded", {"qty": 7})


async def test_pygithub_pages_through_it_in_raw_format_and_again_during_an_outage(front, tmp_path):
    port = free_port()
    base = f"http://127.0.0.1:{port}/api/v3"
    pages = {"orgs/acme/repos": "page/2", "page/2": "page/3", "page/3": None}
    locations = f"""location = /api/v3/orgs/acme {{ return 200 '{{"login": "acme", "url": "{base}/orgs/acme"}}'; }}"""
    for number, (page, following) in enumerate(pages.items()):
        link = f"""add_header Link '<{base}/{following}>; rel="next"';""" if following else ""
        locations += f"""location = /api/v3/{page} {{ {link} return 200 '[{{"name": "repo-{number}"}}]'; }}"""
    raw = {"format": "raw", "rewrite_urls": True, "labels_read": True, "preset": "github"}
    sidecar = await front(upstream={"url": base}, failures={"default": {"do": ["cache"]}}, **raw)

    def names():
        options = {"auth": Auth.Token("t"), "retry": None, "seconds_between_requests": 0}
        with Github(base_url=f"{sidecar.url}/tools/stock", **options) as github:
            return [repo.name for repo in github.get_organization("acme").get_repos()]

    with nginx(tmp_path, port, locations):
        assert await asyncio.to_thread(names) == ["repo-0", "repo-1", "repo-2"]
    assert await asyncio.to_thread(names) == ["repo-0", "repo-1", "repo-2"]
    assert [await sidecar.metric("failsoft_calls_total", status=status) for status in ("ok", "degraded")] == [4, 4]
