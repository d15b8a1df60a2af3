import socket

import pytest

import failsoft
from failsoft.app import Address
from failsoft.demo import CONTRACTS, open_shop
from tests.support.sidecar import in_loop


@pytest.fixture(params=["Client", "AsyncClient"])
def kind(request):
    return getattr(failsoft, request.param)


@pytest.fixture
def nowhere():
    """The URL of a sidecar that is down: the port is ours, and nothing listens on it."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{held.getsockname()[1]}"


@pytest.fixture
async def demo(monkeypatch):
    """The demo's sidecar, at `FAILSOFT_URL`, with its `shop`."""
    async with open_shop(Address("127.0.0.1", 0)) as (shop, env), in_loop(CONTRACTS, env) as sidecar:
        monkeypatch.setenv("FAILSOFT_URL", sidecar.url)
        sidecar.shop = shop
        yield sidecar
