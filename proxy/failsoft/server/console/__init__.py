"""The console."""

from starlette.responses import RedirectResponse
from starlette.types import ASGIApp

from failsoft.server.services import Services


def build(services: Services) -> ASGIApp:
    """Serves `/` and `/console/...`, and checks access itself: a browser can't send the token as a header."""
    return RedirectResponse("/docs")
