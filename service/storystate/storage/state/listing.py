"""Pages of conversations, by id or by recency.

Each list by id has a twin that is scored by time. The first release knows only the former, so what its processes have
made or deleted is put right in the twin when that is read. On a cluster, where that release cannot run, the twin lies
in parts beside the conversations, and a page is merged from them.
"""

import asyncio
from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

from storystate.contracts.conversations import ConversationView
from storystate.contracts.jobs import Caller
from storystate.errors import NotFound
from storystate.fairness.time_slices import in_slices
from storystate.storage import keys
from storystate.storage.keys import Namespace
from storystate.storage.redis import indexes
from storystate.storage.redis.database import Database, Script, pairs
from storystate.storage.redis.nodes import Partition
from storystate.storage.redis.transaction import Stale, until_fresh
from storystate.storage.state.conversation import Conversation
from storystate.storage.state.overview import overview
from storystate.storage.state.record import UNDATED, recency_of
from storystate.storage.state.stubs import ArchivedRecord

# A filtered page looks at about this many conversations before it is given short.
MOST_LOOKED_AT = 1000
# Twins up to this size are compared member by member, and larger ones by their sizes.
COMPARED = 200
MENDED_AT_ONCE = 200

# A conversation's recency and its id.
Position = tuple[int, str]

_RECENT_PAGE = Script("recent_page")


class Listing(NamedTuple):
    """The conversations that the caller may see, of this character and user."""

    database: Database
    caller: Caller
    character: str | None
    user: str | None

    async def by_id(self, after: str | None, limit: int) -> tuple[list[ConversationView], str | None]:
        """With a filter a page can be short, or empty, and still have a next one."""
        ids, end = await indexes.page(self.database, self._index, after, limit)
        return await self.named(ids), end

    async def by_recency(self, after: Position | None, limit: int) -> tuple[list[ConversationView], Position | None]:
        views: list[ConversationView] = []
        looked_at = 0
        while True:
            # After a stretch that the filters have thinned, the next is longer.
            count = max(limit, min(looked_at, MOST_LOOKED_AT - looked_at))
            positions = await self._stretch(after, count + 1)
            found = {view.id: view for view in await self.named([name for _, name in positions[:count]])}
            for taken, position in enumerate(positions[:count], 1):
                after = position
                views += filter(None, [found.get(position[1])])
                if len(views) == limit:
                    return views, after if taken < len(positions) else None
            if len(positions) <= count:
                return views, None
            if (looked_at := looked_at + count) >= MOST_LOOKED_AT:
                return views, after

    async def named(self, ids: Sequence[str]) -> list[ConversationView]:
        views = (in_slices(self.caller.namespace, self._view(each)) for each in ids)
        return list(filter(None, await asyncio.gather(*views)))

    @property
    def _index(self) -> str:
        namespace = Namespace(self.caller.namespace)
        if self.user is not None:
            return namespace.user(self.user).conversations
        return namespace.conversations if self.character is None else namespace.character(self.character).conversations

    @until_fresh
    async def _view(self, conversation_id: str) -> ConversationView | None:
        conversation = await Conversation.peek(self.database, self.caller, conversation_id)
        if conversation is None or not (record := conversation.record).is_open_to(self.caller):
            return None
        if self.character not in (None, record.character) or self.user not in (None, record.user):
            return None
        if isinstance(record, ArchivedRecord):
            return record.view()
        try:
            await conversation.visit()
            return await overview(conversation)
        except NotFound:
            # It was deleted while it was being read.
            return None

    async def _stretch(self, after: Position | None, count: int) -> list[Position]:
        parts = await asyncio.gather(*(self._stretch_in(each, after, count) for each in self.database.partitions))
        return sorted(chain(*parts), reverse=True)[:count]

    @until_fresh
    async def _stretch_in(self, partition: Partition, after: Position | None, count: int) -> list[Position]:
        twins, wanted = [keys.by_recency(self._index), *([] if self.database.is_cluster else [self._index])], count + 1
        while True:
            flat = await partition.run(_RECENT_PAGE, twins, "+inf" if after is None else after[0], wanted, COMPARED)
            if flat is None:
                await self._mend(partition)
                raise Stale
            found = [(int(float(score)), name.decode()) for name, score in pairs(flat)]
            # Several may share the cursor's time.
            following = [position for position in found if after is None or position < after]
            if len(following) >= count or len(found) < wanted:
                return following[:count]
            wanted *= 2

    async def _mend(self, partition: Partition) -> None:
        """What a write undoes meanwhile shows as another difference, and is mended next."""
        by_id, recent = self._index, keys.by_recency(self._index)
        if not self.database.is_cluster:
            gone, missing = await asyncio.gather(
                partition.call("ZDIFF", 2, recent, by_id), partition.call("ZDIFF", 2, by_id, recent)
            )
            for start in range(0, len(gone), MENDED_AT_ONCE):
                await partition.call("ZREM", recent, *gone[start : start + MENDED_AT_ONCE])
            for start in range(0, len(missing), MENDED_AT_ONCE):
                undated = ((UNDATED, name) for name in missing[start : start + MENDED_AT_ONCE])
                await partition.call("ZADD", recent, "NX", *chain(*undated))
        while ids := await partition.call("ZRANGEBYSCORE", recent, UNDATED, UNDATED, "LIMIT", 0, MENDED_AT_ONCE):
            scores = await asyncio.gather(*(self._recency(name.decode()) for name in ids))
            await partition.call("ZADD", recent, "XX", "GT", *chain(*zip(scores, ids, strict=True)))

    async def _recency(self, conversation_id: str) -> int:
        unfiltered = Listing(
            self.database, Caller(self.caller.tenant, self.caller.namespace, self.caller.limits), None, None
        )
        view = await unfiltered._view(conversation_id)
        return recency_of(view.updated) if view and view.updated else 0
