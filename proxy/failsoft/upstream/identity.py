"""When two calls are the same. A mistake here gives one caller another's data, so in doubt they differ."""

from decimal import Decimal
from hashlib import blake2b

import msgspec

from failsoft.contract import Terms
from failsoft.headers import anonymous, volatile
from failsoft.model import Headers, Identity

_LARGEST_CANONICAL = 1 << 20
_decode = msgspec.json.Decoder(float_hook=Decimal).decode
_encode = msgspec.json.Encoder(order="sorted", decimal_format="number").encode


def identify(
    terms: Terms, *, location: str, method: str, query: str, body: bytes, headers: Headers, credentials: str = ""
) -> Identity:
    """`headers` are as they will be sent, the contract's included. `credentials` are any that travel elsewhere."""
    contract = terms.contract
    ignored = (*contract.cache.ignore_headers, contract.idempotency_header)
    stable = sorted(pair for pair in headers.items() if not volatile(pair[0]) and pair[0] not in ignored)
    who = [pair for pair in stable if not anonymous(pair[0])]
    question = _digest(repr((location, query)), _canonical(body, headers))
    return Identity(
        call=_digest(repr((contract.tool, method, question, stable))),
        question=question,
        location=_digest(location.rstrip("/")),
        caller=_digest(repr((contract.tool, who, credentials))),
    )


def _canonical(body: bytes, headers: Headers) -> bytes:
    """JSON with its keys in order and its spacing gone. Numbers keep every digit."""
    if not body or len(body) > _LARGEST_CANONICAL or "json" not in headers.get("content-type", "json"):
        return body
    try:
        return _encode(_decode(body))
    except (ValueError, ArithmeticError, RecursionError):
        return body


def _digest(text: str, body: bytes = b"") -> str:
    digest = blake2b(text.encode("utf-8", "surrogateescape"), digest_size=16)
    digest.update(body)
    return digest.hexdigest()
