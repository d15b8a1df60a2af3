"""The HTTP door: `ANY /tools/{tool}[/rest][?query]`."""

from urllib.parse import unquote

from starlette.types import Receive, Scope, Send

from failsoft.headers import climbs
from failsoft.model import Call, Record, Reply
from failsoft.server import asgi, formats
from failsoft.server.links import Links
from failsoft.server.services import Services


class ToolsDoor:
    def __init__(self, services: Services) -> None:
        self._services = services

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        pipeline = self._services.pipeline
        name, slash, rest = scope["raw_path"].decode("latin-1").removeprefix("/tools/").partition("/")
        route = self._services.route(unquote(name), "http")
        contract = route.tool.contract
        if climbs(slash + rest):
            raise asgi.Rejection(400, "The path may not contain `..`: it must stay under the tool's base path.")
        headers = asgi.request_headers(scope)
        call = Call(
            asgi.call_id(),
            contract.tool,
            scope["method"],
            slash + rest,
            scope["query_string"].decode("latin-1"),
            asgi.forwarded(headers),
            **asgi.directions(headers, pipeline.catalog.intents),
            body=await asgi.read_body(headers, receive, contract.limits.request),
        )
        links = Links(scope, pipeline.routes)
        streamed = False

        async def relay(record: Record, reply: Reply) -> None:
            nonlocal streamed
            assert reply.stream
            streamed = True
            await asgi.begin(send, reply.status, formats.raw_headers(record, reply, links))
            async for chunk in reply.stream:
                await send({"type": "http.response.body", "body": chunk, "more_body": True})

        raw = contract.format == "raw"
        result = await asgi.unless_gone(scope, pipeline.handle(route, call, relay if raw else None))
        if not raw:
            await formats.send_envelope(send, result, links)
        elif not streamed:
            await formats.send_raw(send, result, links, rewrite=contract.rewrite_urls, head=call.method == "HEAD")
        elif result.record.source:
            await send({"type": "http.response.body"})
        # Else the stream was cut. Returning without its end makes the server abort the connection, so the caller knows.
