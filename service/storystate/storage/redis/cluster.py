"""A Redis Cluster: each partition is one hash slot, and follows that from node to node."""

import asyncio
import random
from collections.abc import Sequence
from contextlib import suppress
from contextvars import Context
from time import monotonic
from typing import Any

from redis import exceptions
from redis.crc import key_slot

from storystate.errors import Unavailable
from storystate.storage.keys import NEVER_WRITTEN
from storystate.storage.redis.lines import ELSEWHERE, Argument, Receiver, Script, is_from_a_replica
from storystate.storage.redis.nodes import Node, Partition
from storystate.storage.redis.pools import Address, ClusterPools

# One slot in each 24th of the range, so that equal ranges hold equal shares. They are part of the stored format.
TAGS = (10, 29, 3, 61, 50, 43, 11, 28, 2, 60, 51, 42, 12, 119, 1, 63, 52, 41, 13, 118, 0, 62, 53, 40)
# How long a command that has surely not run is tried again: while its slot moves, and while it has no primary.
MOVING_SECONDS, AWAY_SECONDS = 30, 5
FIRST_PAUSE_SECONDS, LONGEST_PAUSE_SECONDS = 0.005, 0.2
LOOK_SECONDS, LOOK_AGAIN_SECONDS = 1, 0.05
# Of a command's arguments, which are keys. For any other command it is the first. partition.lua has the same.
KEYS_OF: dict[Argument, slice] = {
    **dict.fromkeys(("DEL", "UNLINK", "EXISTS", "MGET"), slice(1, None)),
    **dict.fromkeys(("RENAME", "RENAMENX", "COPY", "LMOVE", "SMOVE"), slice(1, 3)),
    "MSET": slice(1, None, 2),
    "MEMORY": slice(2, 3),
}
FIRST_KEY = slice(1, 2)


class Cluster:
    def __init__(self, url: str, replicas: int) -> None:
        self._pools = ClusterPools(url)
        self._replicas = replicas
        self._nodes: dict[Address, Node] = {}
        self._members = list(self._pools.seeds)
        self._looking: asyncio.Task[None] | None = None
        self.partitions = [Slot(self, number) for number in range(len(TAGS))]
        # Until the first look. A wrong node says so.
        self.primaries = [self._node_at(self._members[0])] * len(TAGS)

    def look(self) -> asyncio.Task[None]:
        """Ask where the slots are. It never fails: without an answer, what was known stands."""
        if self._looking is None or self._looking.done():
            self._looking = asyncio.create_task(self._look(), context=Context())
        return self._looking

    async def close(self) -> None:
        if self._looking:
            self._looking.cancel()
        await asyncio.gather(*(node.close() for node in self._nodes.values()))

    async def _look(self) -> None:
        # In random order, so that a node with an old view is not believed for ever.
        members = list({*self._members, *self._pools.seeds})
        for address in random.sample(members, len(members)):
            with suppress(Unavailable, TimeoutError, exceptions.ResponseError):
                async with asyncio.timeout(LOOK_SECONDS):
                    ranges = await self._node_at(address).call("CLUSTER", "SLOTS")
                self._learn(ranges, address[0])
                break
        await asyncio.sleep(LOOK_AGAIN_SECONDS)

    def _learn(self, ranges: list[Any], asked_host: str) -> None:
        self._members = []
        for first, last, *servers in ranges:
            # A node that does not know its own host leaves that out.
            addresses = [(host.decode() if host else asked_host, port) for host, port, *_ in servers]
            self._members += addresses
            for partition in self.partitions:
                if first <= partition.slot <= last:
                    self.primaries[partition.number] = self._node_at(addresses[0])

    def _node_at(self, address: Address) -> Node:
        if address not in self._nodes:
            self._nodes[address] = Node(self._pools.to(address), self._replicas)
        return self._nodes[address]


class Slot(Partition):
    def __init__(self, cluster: Cluster, number: int, *, is_durable: bool = False) -> None:
        self._cluster = cluster
        self._is_durable = is_durable
        self.number = number
        self.tag = f"{{{TAGS[number]}}}"
        self.slot = key_slot(self.tag.encode())
        self.durable = self if is_durable else Slot(cluster, number, is_durable=True)

    @property
    def node(self) -> Node:
        return self._cluster.primaries[self.number]

    def call(self, *command: Argument) -> asyncio.Future[Any]:
        tagged, places = list(command), KEYS_OF.get(command[0], FIRST_KEY)
        tagged[places] = [self.tag + (key.decode() if isinstance(key, bytes) else str(key)) for key in command[places]]
        if command[0] == "PUBLISH":
            tagged[0] = "SPUBLISH"
        return super().call(*tagged)

    def run(self, script: Script, keys: Sequence[str], *arguments: Argument) -> asyncio.Future[Any]:
        """A script uses more keys than it names, and would be half applied while those move one by one. Naming one
        that never exists makes the server refuse it for as long as that lasts.
        """
        named = [self.tag + key for key in (*keys, NEVER_WRITTEN)]
        return self._evaluate(script.partitioned, (len(named), *named, *arguments))

    def add(self, command: tuple[Argument, ...], receiver: Receiver) -> None:
        self._try(command, receiver, monotonic(), FIRST_PAUSE_SECONDS)

    def _try(self, command: tuple[Argument, ...], receiver: Receiver, began: float, pause: float) -> None:
        def receive(result: Any) -> None:
            if isinstance(result, Exception) and (patience := _patience_with(result)) is not None:
                self._cluster.look()
                if monotonic() - began < patience:
                    longer = min(2 * pause, LONGEST_PAUSE_SECONDS)
                    asyncio.get_running_loop().call_later(pause, self._try, command, receiver, began, longer)
                    return
            receiver(result)

        (self.node.durable if self._is_durable else self.node).add(command, receive)


def _patience_with(error: Exception) -> float | None:
    """None if it is no sign that the slot has gone elsewhere."""
    if isinstance(error, ConnectionResetError):
        # The command may have run.
        return 0
    if isinstance(error, exceptions.ConnectionError) or is_from_a_replica(error) or "CLUSTERDOWN" in str(error):
        return AWAY_SECONDS
    return MOVING_SECONDS if str(error).startswith(ELSEWHERE) else None
