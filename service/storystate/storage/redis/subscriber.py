"""Pub/sub for a whole process, on one connection to each node."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager
from contextvars import Context
from typing import Protocol

from storystate.loops import outlasting
from storystate.storage.redis.lines import RECONNECT_SECONDS, Line
from storystate.storage.redis.nodes import Node, Partition
from storystate.waiting import all_ended, set_or_timed_out

QUIET_SECONDS = 5

# Called with a message, or with None once subscribed, since messages may have been missed until then.
Listener = Callable[[bytes | None], None]


class Servers(Protocol):
    is_cluster: bool

    def holding(self, key: str) -> Sequence[Partition]: ...

    async def nodes(self) -> list[Node]: ...


class Subscriber:
    def __init__(self, database: Servers) -> None:
        self._database = database
        self._listeners: dict[bytes, list[Listener]] = {}
        self._partitions: dict[bytes, Partition] = {}
        self._changed = asyncio.Event()

    @contextmanager
    def listening(self, channel: str, listener: Listener, partition: Partition | None = None) -> Iterator[None]:
        """To a channel that is spread, in every partition unless one is given."""
        partitions = [partition] if partition else self._database.holding(channel)
        names = {(each.tag + channel).encode(): each for each in partitions}
        self._partitions |= names
        for name in names:
            self._listeners.setdefault(name, []).append(listener)
        self._changed.set()
        try:
            yield
        finally:
            for name in names:
                self._listeners[name].remove(listener)
                if not self._listeners[name]:
                    del self._listeners[name], self._partitions[name]
                    self._changed.set()

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        # A context of its own, or it would belong to the trace of whichever request first needed it.
        listening = asyncio.create_task(self.run(), context=Context())
        try:
            yield
        finally:
            listening.cancel()
            await asyncio.wait([listening])

    async def run(self) -> None:
        lines: dict[Node, _Subscriptions] = {}
        has_caught_up = False
        try:
            while True:
                self._changed.clear()
                is_lost, has_caught_up = not has_caught_up, False
                with outlasting("subscriber"):
                    if is_lost:
                        await self._database.nodes()
                    await self._catch_up(lines)
                    has_caught_up = True
                if has_caught_up:
                    await set_or_timed_out(self._changed, QUIET_SECONDS)
                else:
                    await asyncio.sleep(RECONNECT_SECONDS)
        finally:
            await asyncio.gather(*(each.line.close() for each in lines.values()))

    def hear(self, channel: bytes, message: bytes | None) -> None:
        for listener in tuple(self._listeners.get(channel, ())):
            listener(message)

    def lose_connection(self) -> None:
        self._changed.set()

    async def _catch_up(self, lines: dict[Node, "_Subscriptions"]) -> None:
        wanted = defaultdict[Node, set[bytes]](set)
        for name, partition in self._partitions.items():
            wanted[partition.node].add(name)
        for node in lines.keys() - wanted.keys():
            await lines.pop(node).line.close()
        for node in wanted.keys() - lines.keys():
            lines[node] = _Subscriptions(self, node, "S" if self._database.is_cluster else "")
        await all_ended(*(lines[node].change_to(names) for node, names in wanted.items()))


class _Subscriptions:
    """At one node. A cluster has sharded channels, whose messages stay off the other nodes."""

    def __init__(self, subscriber: Subscriber, node: Node, sharded: str) -> None:
        self.line = Line(node.pool, self)
        self._subscriber = subscriber
        self._sharded = sharded
        self._subscribed: set[bytes] = set()
        self._leaving: set[bytes] = set()

    async def change_to(self, wanted: set[bytes]) -> None:
        """The ping finds out about a connection that has died without a word."""
        subscribed = self._subscribed
        added, self._leaving = wanted - subscribed, subscribed - wanted
        subscribed -= self._leaving
        await asyncio.gather(
            self.line.call("PING"),
            *(self.line.call(f"{self._sharded}SUBSCRIBE", channel) for channel in added),
            *(self.line.call(f"{self._sharded}UNSUBSCRIBE", channel) for channel in self._leaving),
        )
        subscribed |= added
        for channel in added:
            self._subscriber.hear(channel, None)

    def hear(self, channel: bytes, message: bytes) -> None:
        self._subscriber.hear(channel, message)

    def is_leaving(self, channel: bytes) -> bool:
        return channel in self._leaving

    def lose_connection(self) -> None:
        self._subscribed = set()
        self._subscriber.lose_connection()
