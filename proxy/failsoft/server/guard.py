"""Who may use the sidecar. It holds the tools' credentials, so to reach it is to have them.

With a token, the token decides. Without one, anything on the machine may call, except a web page that the machine's
browser happens to have open: that is a cross-site request, or by DNS rebinding one with a foreign `Host`.
"""

import hmac
from dataclasses import dataclass
from ipaddress import ip_address
from urllib.parse import urlsplit

from starlette.types import Scope

from failsoft.server.asgi import Rejection

_READ = frozenset({b"failsoft-token", b"host", b"origin", b"sec-fetch-site", b"sec-fetch-dest"})


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host.removesuffix(".").rpartition(".")[2] == "localhost"


@dataclass(frozen=True, slots=True)
class Guard:
    token: str | None
    loopback: bool
    """The sidecar listens on loopback only."""

    def accepts(self, token: bytes) -> bool:
        return self.token is not None and hmac.compare_digest(token, self.token.encode())

    def check(self, scope: Scope, *, page: bool = False) -> None:
        """Raises unless the request may go on. A link on another site may lead to a `page`, which changes nothing."""
        headers = {name: value for name, value in scope["headers"] if name in _READ}
        if self.token:
            if not self.accepts(headers.get(b"failsoft-token", b"")):
                raise Rejection(401, "This sidecar needs its token, in the Failsoft-Token header.")
            return
        host = headers.get(b"host", b"localhost").decode("latin-1").lower()
        if self.loopback and not is_loopback(_hostname(host)):
            raise Rejection(403, "Without FAILSOFT_TOKEN, the Host must be localhost or a loopback address.")
        if page and scope["method"] == "GET" and headers.get(b"sec-fetch-dest") == b"document":
            return
        origin = headers.get(b"origin")
        foreign = origin is not None and origin.decode("latin-1").lower().partition("://")[2] != host
        if foreign or headers.get(b"sec-fetch-site") in (b"cross-site", b"same-site"):
            raise Rejection(403, "Without FAILSOFT_TOKEN, a browser's cross-site request is refused.")


def _hostname(host: str) -> str:
    try:
        return urlsplit(f"//{host}").hostname or ""
    except ValueError:
        return ""
