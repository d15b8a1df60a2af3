import httpx
import pytest

from failsoft.app import Address, Settings, SettingsError, guard_for
from tests.support.sidecar import TLS


@pytest.mark.parametrize("path", ["/tools/stock", "/mcp/stock", "/v1/tools", "/v1/turns/t", "/metrics", "/"])
@pytest.mark.parametrize("headers", [{}, {"Failsoft-Token": "wrong"}, {"Authorization": "Bearer right"}])
async def test_with_a_token_only_the_token_gets_in(front, tool, path, headers):
    sidecar = await front(settings={"token": "right"})
    assert (await sidecar.get(path, headers=headers)).status_code == 401
    assert not tool.seen


async def test_the_token_opens_the_door_from_anywhere_and_is_not_forwarded(front, tool):
    sidecar = await front(settings={"token": "right"})
    headers = {"Failsoft-Token": "right", "Host": "sidecar.example.com", "Origin": "https://app.example.com"}
    assert (await sidecar.call("stock", headers=headers))["status"] == "ok"
    assert "right" not in str(tool.seen)


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Origin": "https://other.example"}, 403),
        ({"Origin": "null"}, 403),
        ({"Origin": "http://localhost:3000", "Host": "localhost:8700"}, 403),
        ({"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"}, 403),
        ({"Host": "rebound.example:8700"}, 403),
        ({"Host": "localhost.example"}, 403),
        ({"Host": "[oops"}, 403),
        ({"Origin": "http://localhost:8700", "Host": "localhost:8700", "Sec-Fetch-Site": "same-origin"}, 200),
        ({"Host": "[::1]:8700"}, 200),
        ({"Sec-Fetch-Mode": "cors"}, 200),  # as Node's fetch sends
    ],
)
async def test_without_one_a_web_page_cannot_use_the_sidecar(front, headers, status):
    assert (await (await front()).get("/tools/stock", headers=headers)).status_code == status


def test_listening_off_loopback_takes_a_token_or_an_explicit_word(tmp_path):
    everywhere = Address.parse(":8700")
    with pytest.raises(SettingsError, match="FAILSOFT_TOKEN"):
        guard_for(Settings(tmp_path, everywhere))
    assert guard_for(Settings(tmp_path, everywhere, token="t")).token == "t"
    assert not guard_for(Settings(tmp_path, everywhere, no_auth=True)).loopback


async def test_the_ops_listener_serves_probes_and_metrics_alone(front):
    sidecar = await front(settings={"token": "right", "ops_listen": Address("127.0.0.1", 0)})
    expected = {"/healthz": 200, "/readyz": 200, "/metrics": 200, "/tools/stock": 404, "/v1/tools": 404, "/docs": 404}
    async with httpx.AsyncClient(base_url=sidecar.sidecar.ops_url, verify=TLS, headers={"Host": "pod"}) as ops:
        assert {path: (await ops.get(path)).status_code for path in expected} == expected
