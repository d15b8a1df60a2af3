"""A line to Redis, over which a batch of operations is one script call for each shard.

redis-py finds the primary or the node, and connects again when it must. It never retries: the outbox does, knowing what
is safe. No caller of the store waits on these time-outs. They only say when to give up on a connection.
"""

import asyncio
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from hashlib import sha1
from importlib.resources import files
from secrets import token_hex
from typing import Any

import msgspec
from redis.asyncio import Redis
from redis.asyncio.cluster import ClusterNode, RedisCluster
from redis.asyncio.retry import Retry
from redis.asyncio.sentinel import Sentinel
from redis.backoff import NoBackoff
from redis.exceptions import NoScriptError, RedisError

from failsoft.store.redis.address import Address
from failsoft.store.redis.layout import Layout, Op, Reply

_SCRIPT = files(__package__).joinpath("ops.lua").read_bytes()
_DIGEST = sha1(_SCRIPT, usedforsecurity=False).hexdigest()
_TIMEOUT = 2.0
_LONGEST_TTL = 10 * 365 * 86400


@dataclass(frozen=True, slots=True)
class Receipt:
    mark: int
    """The number of the last operation that the shard had from this link."""
    replies: Sequence[Reply | None] | None = None
    """`None` if the mark was behind what was expected, so that nothing was run."""
    trouble: bytes | None = None
    """The first error of an operation. The others still ran."""


class Link:
    def __init__(self, address: Address, layout: Layout) -> None:
        self._address, self._layout = address, layout
        self._name = token_hex(8)
        self._client: Any = None
        self._sentinel: Any = None

    async def send(self, shards: Mapping[int, Sequence[Op]], marks: Mapping[int, int], *, late: bool) -> list[Receipt]:
        """A receipt for each shard. If this raises, each shard has run all of its operations or none."""
        if self._client is None:
            self._client = self._connect()
        runs = [self._run(shard, ops, marks.get(shard, 0), late) for shard, ops in shards.items()]
        try:
            return [await runs[0]] if len(runs) == 1 else _all(await asyncio.gather(*runs, return_exceptions=True))
        except RedisError:
            if self._address.kind != "cluster":
                await self.close()  # a primary that was demoted keeps its connections, while its name moves on
            raise

    async def _run(self, shard: int, ops: Sequence[Op], mark: int, late: bool) -> Receipt:
        keys = [self._layout.mark(shard, self._name)]
        args: list[bytes] = []
        headers = []
        for op in ops:
            keys += op.keys
            args += op.args
            headers.append(
                (op.name, op.number, op.at, int(min(op.ttl, _LONGEST_TTL) * 1000), len(op.keys), len(op.args))
            )
        rest = len(keys), *keys, msgspec.json.encode((mark, time.time(), late, headers)), *args
        try:
            return Receipt(*await self._client.execute_command("EVALSHA", _DIGEST, *rest))
        except NoScriptError:
            return Receipt(*await self._client.execute_command("EVAL", _SCRIPT, *rest))

    def _connect(self) -> Any:
        address = self._address
        transport: dict[str, Any] = {
            "protocol": 2,
            "driver_info": None,
            "retry": Retry(NoBackoff(), 0),
            "socket_timeout": _TIMEOUT,
            "socket_connect_timeout": _TIMEOUT,
            **({} if address.tls is None else {"ssl": True, **address.tls}),
        }
        settings = {**transport, **address.login}
        if address.kind == "cluster":
            seeds = [ClusterNode(host, port) for host, port in address.hosts]
            return RedisCluster(startup_nodes=seeds, dynamic_startup_nodes=False, reinitialize_steps=1, **settings)
        if address.kind == "sentinel":
            self._sentinel = Sentinel(address.hosts, sentinel_kwargs={**transport, **address.sentinel_login})
            return self._sentinel.master_for(address.service, db=address.db, **settings)
        host, port = address.hosts[0]
        return Redis(host=host, port=port, db=address.db, **settings)

    async def close(self) -> None:
        """Drops the connections. The next batch makes new ones."""
        for client in filter(None, (self._client, self._sentinel)):
            with suppress(RedisError):
                await client.aclose()


def _all(results: Sequence[Receipt | BaseException]) -> list[Receipt]:
    receipts = []
    for result in results:
        if isinstance(result, BaseException):
            raise result
        receipts.append(result)
    return receipts
