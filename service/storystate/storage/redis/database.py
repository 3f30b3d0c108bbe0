"""Where commands go: to the one Redis, or on a cluster to the partition that holds their key."""

import asyncio
from collections.abc import Iterator, Sequence
from typing import Any

from storystate.storage.keys import place_of
from storystate.storage.redis.cluster import Cluster
from storystate.storage.redis.lines import RECONNECT_SECONDS, Argument, Line, RedisDown, Script
from storystate.storage.redis.nodes import Node, Partition
from storystate.storage.redis.pools import is_cluster, open_pool
from storystate.storage.redis.subscriber import Subscriber
from storystate.storage.redis.totals import Totals

__all__ = ["RECONNECT_SECONDS", "Argument", "Database", "Line", "RedisDown", "Script", "Subscriber", "pairs"]


class Database:
    """A write that is to be acknowledged waits for `replicas` replicas."""

    partitions: Sequence[Partition]

    def __init__(self, url: str, replicas: int = 0) -> None:
        self.replicas = replicas
        self._servers = Cluster(url, replicas) if is_cluster(url) else Node(open_pool(url), replicas)
        self.is_cluster = isinstance(self._servers, Cluster)
        self.partitions = self._servers.partitions if isinstance(self._servers, Cluster) else [self._servers]
        self.pool = self.partitions[0].node.pool
        self.totals = Totals(self.partitions)

    def holding(self, key: str) -> Sequence[Partition]:
        """One partition, or all of them if the key is spread."""
        if self.is_cluster and (place := place_of(key)) is not None:
            return [self.partitions[place % len(self.partitions)]]
        return self.partitions

    def at(self, *keys: str) -> Partition:
        """The partition of these keys. Any that are spread mean its own part of them."""
        if not self.is_cluster:
            return self.partitions[0]
        numbers = {place % len(self.partitions) for place in map(place_of, keys) if place is not None}
        if len(numbers) != 1:
            raise ValueError(f"The keys {keys} do not lie in one partition.")
        return self.partitions[numbers.pop()]

    def call(self, *command: Argument) -> asyncio.Future[Any]:
        """One command, whose first argument is a key that is not spread."""
        return (self.at(str(command[1])) if self.is_cluster else self.partitions[0]).call(*command)

    def run(self, script: Script, keys: Sequence[str], *arguments: Argument) -> asyncio.Future[Any]:
        return self.at(*keys).run(script, keys, *arguments)

    async def each(self, name: str, key: str, *arguments: Argument) -> list[Any]:
        """A command's result in each partition that holds its key."""
        return await asyncio.gather(*(partition.call(name, key, *arguments) for partition in self.holding(key)))

    async def total(self, name: str, key: str, *arguments: Argument) -> int:
        """The sum of a count over the partitions."""
        return sum(int(count or 0) for count in await self.each(name, key, *arguments))

    async def nodes(self) -> list[Node]:
        """The primaries that hold any partition."""
        if isinstance(self._servers, Cluster):
            await asyncio.shield(self._servers.look())
        return sorted({partition.node for partition in self.partitions}, key=lambda node: node.address)

    async def info(self, *sections: str) -> dict[str, str]:
        """Of the first node."""
        return await (await self.nodes())[0].info(*sections)

    async def close(self) -> None:
        await self._servers.close()


def pairs(flat: list[bytes]) -> Iterator[tuple[bytes, bytes]]:
    """Redis gives a hash as one list of fields and values."""
    return zip(flat[::2], flat[1::2], strict=True)
