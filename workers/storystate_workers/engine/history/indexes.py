"""The indexes that one worker keeps. Any of them can be dropped, and is built again by the next search."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, nullcontext
from dataclasses import dataclass, field
from typing import Annotated, TypeVar

from cachetools import TTLCache
from msgspec import Meta

from storystate.contracts.jobs import Caller
from storystate.contracts.limits import MIB
from storystate.settings import FromEnvironment
from storystate.storage.state.branch_feed import BranchFeed, Placements
from storystate.storage.state.conversation import Conversation
from storystate_workers.engine.failures import AgentError
from storystate_workers.engine.history.index import BranchIndex
from storystate_workers.engine.services import Services
from storystate_workers.lookup.stemming import DEFAULT_LANGUAGE

IDLE_SECONDS = 3600
# Long builds take turns, so that they leave threads for searches.
LONG_BUILD_MESSAGES = 500
LONG_BUILDS_AT_ONCE = 2
MEMORY_PER_INDEX = 512 * 1024
MEMORY_PER_MESSAGE = 800
MEMORY_PER_CHARACTER = 6

T = TypeVar("T")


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
        self._long_builds = asyncio.Semaphore(LONG_BUILDS_AT_ONCE)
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
        record = conversation.record
        key = (conversation.caller.namespace, record.id, record.epoch)
        if (kept := self._kept.get(key)) is None or kept.index.language != language:
            self._kept[key] = kept = _Kept(conversation.caller, record.id, record.epoch, BranchIndex(language))
        # A thread cannot be cancelled, so the lock must outlast a job that is. The retry finds the index built.
        return await asyncio.shield(self._use(kept, conversation, read))

    async def sweep(self) -> None:
        self._kept.expire()
        for key in list(self._kept):
            if kept := self._kept.get(key):
                found = await Conversation.find(self._database, kept.caller, kept.conversation_id)
                if found is None or found.record.epoch != kept.epoch:
                    self._kept.pop(key, None)

    async def _use(self, kept: _Kept, conversation: Conversation, read: Callable[[BranchIndex], T]) -> T:
        async with kept.lock:
            try:
                if placements := await self._changes(kept, conversation):
                    async with self._long_builds if len(placements) > LONG_BUILD_MESSAGES else nullcontext():
                        await asyncio.to_thread(kept.index.update, placements)
            except BaseException:
                kept.feed, kept.index = BranchFeed(), BranchIndex(kept.index.language)
                raise
            finally:
                # Weighs it again, and marks it as used.
                self._kept[kept.key] = kept
            return await asyncio.to_thread(read, kept.index)

    async def _changes(self, kept: _Kept, conversation: Conversation) -> Placements:
        placements: Placements = {}
        memory = 0
        async for batch in kept.feed.changes(conversation):
            placements |= batch
            texts = [message.content for message in batch.values() if message]
            memory += MEMORY_PER_MESSAGE * len(texts) + MEMORY_PER_CHARACTER * sum(map(len, texts))
            if max(memory, kept.memory) > self.settings.search_cache_bytes:
                raise AgentError(
                    f"The conversation is too long to search: its index needs more than "
                    f"{self.settings.search_cache_bytes:,} bytes. The operator can raise STORYSTATE_SEARCH_CACHE_BYTES."
                )
        return placements


@asynccontextmanager
async def indexes(services: Services) -> AsyncIterator[Indexes]:
    yield Indexes(services, SearchSettings.load())
