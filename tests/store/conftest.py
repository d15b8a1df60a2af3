from contextlib import AsyncExitStack

import pytest

from failsoft.store import Bounds, open_store
from failsoft.store.redis import health
from tests.support.redis import RedisServer
from tests.support.stores import until


@pytest.fixture
def redis():
    with RedisServer() as server:
        yield server


@pytest.fixture
async def run():
    """Starts a store, and stops it after the test."""
    async with AsyncExitStack() as stack:

        async def start(store):
            await stack.enter_async_context(store.running())
            return store

        yield start


@pytest.fixture
def replica(run):
    """Starts a store for a URL, and waits until it is up."""

    async def start(url, namespace="test"):
        store = await run(open_store(url, namespace=namespace, bounds=Bounds()))
        await until(lambda: store.up)
        return store

    return start


@pytest.fixture
def patient(monkeypatch):
    """A stall of a busy machine is not taken for an outage."""
    monkeypatch.setattr(health, "ALLOWANCE", 60.0)
