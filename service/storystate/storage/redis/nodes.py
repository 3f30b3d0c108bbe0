"""One Redis server, and the partitions into which the data falls. A single Redis is one of each."""

import asyncio
from collections.abc import Sequence
from typing import Any

from redis.asyncio import ConnectionPool

from storystate.storage.redis.lines import Commands, ConfirmedLine, Line

# How long a question to all partitions waits for the last.
STRAGGLER_SECONDS = 0.5


class Partition(Commands):
    """Keys that one script can use together. Every partition has keys of the same names: see `keys.place_of`."""

    number = 0
    # What the server has before each key's name.
    tag = ""
    # For writes that are to be acknowledged. Its answers wait for the replicas.
    durable: Commands

    @property
    def node(self) -> "Node":
        """Where it lies, as far as this process knows."""
        raise NotImplementedError


class Node(Line, Partition):
    """A process's main line to one primary. Commands that block, and pub/sub, need another from `pool`."""

    def __init__(self, pool: ConnectionPool, replicas: int) -> None:
        super().__init__(pool)
        self.pool = pool
        self._confirmed = ConfirmedLine(pool, replicas)
        self.durable = self._confirmed if replicas else self

    @property
    def node(self) -> "Node":
        return self

    @property
    def address(self) -> str:
        """Behind Sentinel it is the primary's name, which outlasts a failover."""
        options = self.pool.connection_kwargs
        name = getattr(self.pool, "service_name", None) or options.get("path")
        return str(name or f"{options.get('host', 'localhost')}:{options.get('port', 6379)}")

    async def info(self, *sections: str) -> dict[str, str]:
        lines = (await self.call("INFO", *sections)).decode().splitlines()
        return dict(line.split(":", 1) for line in lines if ":" in line)

    async def close(self) -> None:
        """Ends the other lines too."""
        await self._confirmed.close()
        await super().close()
        await self.pool.disconnect()

    def _begin_batch(self) -> None:
        """A command that finds Redis idle goes at once, since batching pays only under load."""
        if self._wire and not self._wire.is_busy:
            self._send()
        else:
            super()._begin_batch()


async def those_in_time(answers: Sequence[asyncio.Future[Any]]) -> list[Any]:
    """The results that come soon after the first. It fails only if all of those do."""
    try:
        await asyncio.wait(answers, return_when=asyncio.FIRST_COMPLETED)
        await asyncio.wait(answers, timeout=STRAGGLER_SECONDS)
    finally:
        ended = [answer for answer in answers if not answer.cancel()]
    return [answer.result() for answer in ended if not answer.exception()] or ended[0].result()
