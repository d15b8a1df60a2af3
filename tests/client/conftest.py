import socket

import pytest

import failsoft


@pytest.fixture(params=["Client", "AsyncClient"])
def kind(request):
    return getattr(failsoft, request.param)


@pytest.fixture
def nowhere():
    """The URL of a sidecar that is down: the port is ours, and nothing listens on it."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{held.getsockname()[1]}"
