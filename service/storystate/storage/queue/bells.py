"""How a worker waits for jobs on a cluster: it is rung by the partition that has one, and claims there."""

import asyncio
import random
from collections.abc import AsyncIterator, Callable
from contextlib import ExitStack, asynccontextmanager
from functools import partial
from typing import Any

from storystate.errors import Unavailable
from storystate.storage.redis.database import Database, Subscriber
from storystate.storage.redis.nodes import Partition

# Nothing rings when a lease lapses, and a ring can be lost.
SWEEP_SECONDS = 1
# A worker that has been rung and has no room leaves the job to another after this long.
PASS_ON_SECONDS = 0.02


class Bells:
    """`claim_at` claims at most a number of jobs in one partition."""

    def __init__(self, database: Database, claim_at: Callable[[Partition, int], asyncio.Future[Any]]) -> None:
        self._database = database
        self._claim_at = claim_at
        self._rung = dict.fromkeys(database.partitions)
        self._asked: set[Partition] = set()
        self._claims: list[Any] = []
        self._failure: BaseException | None = None
        self._news: asyncio.Future[None] | None = None
        self._room = 0

    @asynccontextmanager
    async def listening(self, bell: str) -> AsyncIterator[None]:
        subscriber = Subscriber(self._database)
        with ExitStack() as stack:
            for partition in self._database.partitions:
                stack.enter_context(subscriber.listening(bell, partial(self._hear, partition), partition))
            stack.callback(asyncio.create_task(self._keep_sweeping()).cancel)
            async with subscriber.running():
                yield

    async def claim(self, room: int) -> list[Any]:
        """Each partition answers by itself, so one that is away holds up no other."""
        if not self._claims:
            self._news, self._room = asyncio.get_running_loop().create_future(), room
            try:
                self._ask()
                await self._news
            finally:
                self._room = 0
        claims, self._claims, failure, self._failure = self._claims, [], self._failure, None
        if failure and not claims:
            raise failure
        return claims

    def _hear(self, partition: Partition, _message: bytes | None) -> None:
        self._rung[partition] = None
        if self._room:
            self._ask()
        else:
            asyncio.get_running_loop().call_later(PASS_ON_SECONDS, self._pass_on, partition)

    def _pass_on(self, partition: Partition) -> None:
        if partition in self._rung and not self._room:
            self._claim_at(partition, 0).cancel()

    def _ask(self) -> None:
        """Those rung first come first, and share the room."""
        chosen = [partition for partition in self._rung if partition not in self._asked][: self._room]
        for partition in chosen:
            del self._rung[partition]
            self._asked.add(partition)
            share = self._room // len(chosen)
            self._claim_at(partition, share).add_done_callback(partial(self._receive, partition, share))

    def _receive(self, partition: Partition, share: int, answer: asyncio.Future[Any]) -> None:
        self._asked.remove(partition)
        if not (failure := answer.exception()):
            self._claims += answer.result()
            if len(answer.result()) == share:
                self._rung[partition] = None
        elif not isinstance(failure, Unavailable):
            self._failure = failure
        if self._claims or self._failure:
            self._wake()
        elif self._room:
            self._ask()

    async def _keep_sweeping(self) -> None:
        while True:
            await asyncio.sleep(SWEEP_SECONDS)
            partitions = self._database.partitions
            self._rung |= dict.fromkeys(random.sample(partitions, len(partitions)))
            # The worker also gets to see whether it should stop.
            self._wake()

    def _wake(self) -> None:
        self._room = 0
        if self._news and not self._news.done():
            self._news.set_result(None)
