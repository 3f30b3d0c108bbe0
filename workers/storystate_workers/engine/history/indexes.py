"""The indexes that one worker keeps. Any of them can be dropped, and is built again by the next search or recall."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import asynccontextmanager, nullcontext
from dataclasses import dataclass, field
from math import inf
from typing import Annotated, Any, TypeVar

from cachetools import TTLCache
from msgspec import Meta

from storystate.contracts.jobs import Caller
from storystate.contracts.limits import MIB
from storystate.errors import Problem
from storystate.fairness.slots import Slots
from storystate.fairness.time_slices import in_slices
from storystate.settings import FromEnvironment
from storystate.storage.redis.transaction import Stale
from storystate.storage.state.branch_feed import BranchFeed, Placements
from storystate.storage.state.conversation import Conversation
from storystate.storage.state.messages import BRANCH
from storystate_workers.engine.failures import AgentError
from storystate_workers.engine.history.index import BranchIndex
from storystate_workers.engine.services import Services
from storystate_workers.lookup.stemming import DEFAULT_LANGUAGE

IDLE_SECONDS = 3600
# A reply waits for the indexing of so many messages, for so long.
AWAITED_MESSAGES, PATIENCE_SECONDS = 2500, 5
# Builds that are not short take turns, to leave threads for searches. An awaited one is never behind a long one.
SHORT_BUILD_MESSAGES = 500
BUILDS_AT_ONCE = 2
# A build slows its process, so the reply that asked for it gets away first.
HEAD_START_SECONDS = 0.25
# Opening a writer costs as much as indexing dozens of messages, so recall lets those that the model still sees gather.
MOST_WAITING = 64
# Before recall tries again to index a branch that was too long.
REST_SECONDS = 600
MEMORY_PER_INDEX = 512 * 1024
MEMORY_PER_MESSAGE = 800
MEMORY_PER_CHARACTER = 6

T = TypeVar("T")

logger = logging.getLogger(__name__)


class SearchSettings(FromEnvironment, frozen=True, kw_only=True):
    search_cache_bytes: Annotated[int, Meta(ge=MIB)] = 256 * MIB
    search_sweep_seconds: Annotated[float, Meta(gt=0)] = 30


@dataclass
class _Kept:
    caller: Caller
    conversation_id: str
    epoch: str
    index: BranchIndex
    feed: BranchFeed = field(default_factory=BranchFeed)
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)
    # What the feed has given, and the index lacks.
    waiting: Placements = field(default_factory=dict)
    # The branch's length when the index last caught up.
    followed: int = 0
    is_building: bool = False
    rests_until: float = 0

    def forget(self) -> None:
        self.feed, self.index, self.waiting, self.followed = BranchFeed(), BranchIndex(self.index.language), {}, 0

    @property
    def key(self) -> tuple[str, str, str]:
        return self.caller.namespace, self.conversation_id, self.epoch

    @property
    def memory(self) -> int:
        return MEMORY_PER_INDEX + MEMORY_PER_MESSAGE * len(self.index) + MEMORY_PER_CHARACTER * self.index.characters


class Indexes:
    def __init__(self, services: Services, settings: SearchSettings) -> None:
        self.settings = settings
        self._database = services.database
        self._long_builds, self._awaited_builds = Slots(BUILDS_AT_ONCE), Slots(BUILDS_AT_ONCE)
        self._tasks: set[asyncio.Task[Any]] = set()
        self._kept: TTLCache[tuple[str, str, str], _Kept] = TTLCache(
            settings.search_cache_bytes,
            IDLE_SECONDS,
            getsizeof=lambda kept: min(kept.memory, settings.search_cache_bytes),
        )

    def __len__(self) -> int:
        return len(self._kept)

    async def use(
        self, conversation: Conversation, read: Callable[[BranchIndex], T], language: str = DEFAULT_LANGUAGE
    ) -> T:
        """Calls `read`, in a thread, with the index of the branch that the conversation is at."""
        # A thread cannot be cancelled, so the lock must outlast a job that is. The retry finds the index built.
        kept = self._kept_for(conversation, language)
        return await asyncio.shield(self._start(kept, self._use(kept, conversation, read)))

    async def use_if_ready(
        self, conversation: Conversation, read: Callable[[BranchIndex], T], language: str, before: float
    ) -> T | None:
        """For a reply, which must not wait for a long build: that is begun in the background, and the answer is None.

        The index may lack changes from the position `before` on.
        """
        kept = self._kept_for(conversation, language)
        if kept.is_building or time.monotonic() < kept.rests_until:
            return None
        if await conversation.state.count(BRANCH) - kept.followed > AWAITED_MESSAGES:
            kept.is_building, turn = True, conversation.turn
            self._start(kept, self._build(kept, turn.parent if turn.status == "pending" else conversation.turn_id))
            return None
        task = self._start(kept, self._use(kept, conversation, read, before))
        await asyncio.wait([task], timeout=PATIENCE_SECONDS)
        return task.result() if task.done() else None

    async def sweep(self) -> None:
        self._kept.expire()
        for key in list(self._kept):
            if kept := self._kept.get(key):
                found = await Conversation.peek(self._database, kept.caller, kept.conversation_id)
                if found is None or found.is_archived or found.record.epoch != kept.epoch:
                    self._kept.pop(key, None)

    async def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    def _kept_for(self, conversation: Conversation, language: str) -> _Kept:
        record = conversation.record
        key = (conversation.caller.namespace, record.id, record.epoch)
        if (kept := self._kept.get(key)) is None or kept.index.language != language:
            self._kept[key] = kept = _Kept(conversation.caller, record.id, record.epoch, BranchIndex(language))
        return kept

    def _start(self, kept: _Kept, work: Coroutine[None, None, T]) -> asyncio.Task[T]:
        task = asyncio.create_task(in_slices(kept.caller.tenant, work))
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        # Nobody may be waiting for its failure any more.
        task.add_done_callback(lambda done: done.cancelled() or done.exception())
        return task

    async def _build(self, kept: _Kept, turn_id: str | None) -> None:
        """It opens the conversation for itself, since the job that asked goes on writing to its own."""
        try:
            await asyncio.sleep(HEAD_START_SECONDS)
            conversation = await Conversation.find(self._database, kept.caller, kept.conversation_id)
            if conversation and conversation.record.epoch == kept.epoch:
                await conversation.visit(turn_id)
                await self._use(kept, conversation, len)
        except AgentError as error:
            logger.warning("A conversation of the tenant %s gets no recall. %s", kept.caller.tenant, error.detail)
        except (Problem, Stale):
            # The turn or Redis is gone. The next reply begins again.
            pass
        except Exception:
            logger.exception("A search index could not be built")
        finally:
            kept.is_building = False

    async def _use(
        self, kept: _Kept, conversation: Conversation, read: Callable[[BranchIndex], T], before: float = inf
    ) -> T:
        async with kept.lock:
            try:
                kept.waiting |= await self._changes(kept, conversation)
                if kept.waiting and (min(kept.waiting) < before or len(kept.waiting) > MOST_WAITING):
                    await self._index_waiting(kept)
                kept.followed = len(kept.feed)
            except BaseException:
                kept.forget()
                raise
            finally:
                # Weighs it again, and marks it as used.
                self._kept[kept.key] = kept
            return await asyncio.to_thread(read, kept.index)

    async def _index_waiting(self, kept: _Kept) -> None:
        is_long = len(kept.waiting) > AWAITED_MESSAGES
        turn = (self._long_builds if is_long else self._awaited_builds).hold(kept.caller.tenant, BUILDS_AT_ONCE)
        kept.is_building |= is_long
        try:
            async with turn if len(kept.waiting) > SHORT_BUILD_MESSAGES else nullcontext():
                await asyncio.to_thread(kept.index.update, kept.waiting)
            kept.waiting = {}
        finally:
            kept.is_building &= not is_long

    async def _changes(self, kept: _Kept, conversation: Conversation) -> Placements:
        placements: Placements = {}
        memory = 0
        async for batch in kept.feed.changes(conversation):
            placements |= batch
            texts = [message.content for message in batch.values() if message]
            memory += MEMORY_PER_MESSAGE * len(texts) + MEMORY_PER_CHARACTER * sum(map(len, texts))
            if max(memory, kept.memory) > self.settings.search_cache_bytes:
                kept.rests_until = time.monotonic() + REST_SECONDS
                raise AgentError(
                    f"The conversation is too long to search: its index needs more than "
                    f"{self.settings.search_cache_bytes:,} bytes. The operator can raise STORYSTATE_SEARCH_CACHE_BYTES."
                )
        return placements


@asynccontextmanager
async def indexes(services: Services) -> AsyncIterator[Indexes]:
    kept = Indexes(services, SearchSettings.load())
    try:
        yield kept
    finally:
        await kept.close()
