"""Takes configured secrets out of every reply, before it is classified, cached or passed on.

Tools echo what they were sent more often than one would think: in error pages, debug routes and paging links.
"""

import base64
import json
from collections.abc import AsyncIterator, Collection
from contextlib import suppress
from dataclasses import replace
from urllib.parse import quote

from failsoft.contract import Contract
from failsoft.flight import Exchange, Flight, Send
from failsoft.model import Reply, Verdict

MARK = b"[redacted]"
_FEW = 32


class Redactor:
    def __init__(self, secrets: Collection[str]) -> None:
        forms = {form.encode() for secret in secrets for form in _spellings(secret)}
        self._forms = sorted(forms, key=len, reverse=True)

    @classmethod
    def of(cls, contract: Contract, secrets: Collection[str]) -> "Redactor":
        """For all the secrets, or where there are too many to search each reply for, those that this tool is given."""
        if len(secrets) > _FEW:
            given = contract.upstream.model_dump_json()
            with suppress(ValueError):
                given += base64.b64decode(contract.upstream.headers.get("authorization", "").split(" ")[-1]).decode()
            secrets = [secret for secret in secrets if any(form in given for form in _spellings(secret))]
        return cls(secrets)

    def __call__(self, content: bytes) -> bytes:
        for form in self._forms:
            content = content.replace(form, MARK)
        return content

    def guard(self, inner: Send) -> Send:
        async def send(flight: Flight, exchange: Exchange) -> Reply | Verdict:
            answer = await inner(flight, exchange)
            return self._reply(answer) if isinstance(answer, Reply) else answer

        return send if self._forms else inner

    def _reply(self, reply: Reply) -> Reply:
        head = "".join((*reply.headers.values(), *reply.cookies))
        if self.text(head) != head:
            headers = {name: self.text(value) for name, value in reply.headers.items()}
            reply = replace(reply, headers=headers, cookies=tuple(map(self.text, reply.cookies)))
        body, native = self(reply.body), self(reply.native)
        if reply.stream or body != reply.body or native != reply.native:
            reply = replace(reply, body=body, native=native, stream=reply.stream and self._stream(reply.stream))
        return reply

    def text(self, text: str) -> str:
        return self(text.encode("utf-8", "surrogateescape")).decode("utf-8", "surrogateescape")

    async def _stream(self, chunks: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
        """Holds back the end of an unfinished line, in case a secret straddles two chunks."""
        held = b""
        async for chunk in chunks:
            content = self(held + chunk)
            safe = max(content.rfind(b"\n") + 1, len(content) - len(self._forms[0]))
            held = content[safe:]
            yield content[:safe]
        yield held


def _spellings(secret: str) -> set[str]:
    in_json = json.dumps(secret)[1:-1]
    return {secret, in_json, in_json.replace("/", "\\/"), quote(secret, safe="")}
