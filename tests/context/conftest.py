import pytest

from failsoft.store.redis import health
from tests.support.redis import RedisServer


@pytest.fixture(scope="module")
def redis():
    with RedisServer() as server:
        yield server


@pytest.fixture
def shared(redis, monkeypatch):
    """The settings of a sidecar on an empty Redis. A stall of a busy machine is not taken for an outage."""
    monkeypatch.setattr(health, "ALLOWANCE", 60.0)
    redis.client.flushall()
    return {"store": redis.url}


@pytest.fixture(params=["memory", "redis"])
def store(request):
    """The settings for each store in turn."""
    return request.getfixturevalue("shared") if request.param == "redis" else {}
