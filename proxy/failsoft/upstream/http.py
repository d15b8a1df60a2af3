"""A tool that speaks plain HTTP. The request goes out byte for byte, and only safe redirects are followed."""

import string
from urllib.parse import quote

from yarl import URL

from failsoft.classify import request_view
from failsoft.contract import Contract, Terms
from failsoft.contract.when import View
from failsoft.flight import Exchange, Flight
from failsoft.headers import credential, filter_query, without_credentials
from failsoft.model import READS, Call, Effect, Identity, Reply, Verdict, value
from failsoft.upstream import streams, wire
from failsoft.upstream.identity import identify
from failsoft.upstream.pool import Response

_REDIRECTS = frozenset({301, 302, 303, 307, 308})
_MOST_REDIRECTS = 5


@value
class _Request:
    method: str
    origin: URL
    target: str
    headers: dict[str, str]
    body: bytes


class HttpUpstream:
    def __init__(self, contract: Contract, pool: wire.Wire) -> None:
        spec = contract.upstream
        self._wire, self._headers, self._tls = pool, spec.headers, wire.tls_context(spec.tls)
        self._base = URL(spec.url or "")
        self._origin, self._path = str(self._base.origin()), self._base.raw_path
        self._query, self._own_parameters = self._base.raw_query_string, set(self._base.query)
        self._follow_to = {_origin(URL(url)) for url in spec.follow_to}

    def view(self, call: Call) -> View:
        return request_view(call)

    def effect(self, call: Call) -> Effect:
        return Effect.READ if call.method in READS else Effect.WRITE

    def identity(self, call: Call, terms: Terms) -> Identity:
        query = self._full_query(call)
        return identify(
            terms,
            location=self._origin + self._full_path(call),
            method=call.method,
            query=query,
            body=call.body,
            headers={**call.headers, **self._headers},
            credentials=query and filter_query(query, credential),
        )

    async def send(self, flight: Flight, exchange: Exchange) -> Reply | Verdict:
        request = self._request(flight.call, exchange)
        redirects: tuple[int, ...] = ()
        try:
            while True:
                response = await self._wire.request(
                    request.method,
                    request.origin,
                    request.headers,
                    request.body,
                    target=request.target,
                    tls=self._tls if not redirects or _origin(request.origin) == _origin(self._base) else None,
                    exchange=exchange,
                )
                may_follow = response.status in _REDIRECTS and len(redirects) < _MOST_REDIRECTS
                onward = self._redirected(request, response) if may_follow else None
                if onward is None:
                    exchange.answered = True
                    return await self._reply(flight, response, redirects)
                response.close()
                redirects += (response.status,)
                request = onward
        except wire.ERRORS as error:
            return wire.failure(error, exchange)

    async def close(self) -> None:
        """The connections belong to the process."""

    def _full_path(self, call: Call) -> str:
        return self._path.rstrip("/") + call.path if call.path else self._path

    def _full_query(self, call: Call) -> str:
        """The contract's own parameters can't be overridden, or doubled by a link that echoes them."""
        if not self._query:
            return call.query
        rest = filter_query(call.query, lambda name: name not in self._own_parameters)
        return f"{self._query}&{rest}" if rest else self._query

    def _request(self, call: Call, exchange: Exchange) -> _Request:
        headers = {**call.headers, **self._headers, **exchange.headers}
        headers.pop("content-length", None)
        # The sidecar must read the reply, so it asks only for what it can undo. A range of a gzip stream can't be.
        if "gzip" in headers.pop("accept-encoding", "").lower() and "range" not in headers:
            headers["accept-encoding"] = "gzip"
        path, query = self._full_path(call), self._full_query(call)
        return _Request(call.method, self._base, f"{path}?{query}" if query else path, headers, call.body)

    def _redirected(self, request: _Request, response: Response) -> _Request | None:
        """The next request (RFC 9110, section 15.4), if this redirect may be followed."""
        if "location" not in response.headers:
            return None
        location = quote(response.headers["location"], safe=string.punctuation, errors="surrogateescape")
        try:  # a signed URL must not be encoded anew
            here = URL(f"{request.origin.origin()}{request.target}", encoded=True)
            url = here.join(URL(location, encoded=True)).with_user(None)
            origin = _origin(url)
        except ValueError:
            return None
        if origin != _origin(self._base) and origin not in self._follow_to:
            return None
        headers = request.headers if origin == _origin(here) else without_credentials(request.headers)
        if response.status in (307, 308) or request.method in READS:
            return _Request(request.method, url, url.raw_path_qs, headers, request.body)
        # Turning a write into a GET is right after "see other". After "moved" it would report a write never made.
        if response.status == 303 or (response.status == 302 and request.method == "POST"):
            headers = {name: text for name, text in headers.items() if not name.startswith("content-")}
            return _Request("GET", url, url.raw_path_qs, headers, b"")
        return None

    async def _reply(self, flight: Flight, response: Response, redirects: tuple[int, ...]) -> Reply:
        contract, status = flight.terms.contract, response.status
        headers, cookies = wire.reply_headers(response)
        if contract.format == "raw" and response.is_event_stream:
            flight.defer(response.close)
            stream = streams.relay(response, headers, contract.upstream.idle_timeout)
            return Reply(status, headers, b"", flight.clock.now(), cookies, redirects, stream=stream)
        try:
            body = await wire.read(response, headers, contract.limits.reply)
        finally:
            response.close()
        return Reply(status, headers, body, flight.clock.now(), cookies, redirects)


def _origin(url: URL) -> tuple[str, str | None, int | None]:
    return url.scheme, url.host, url.port
