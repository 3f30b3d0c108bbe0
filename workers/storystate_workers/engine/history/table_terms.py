"""Which items of a store's table match the user's message, at a cost that follows what changed in the table."""

import asyncio
import heapq
import math
import sys
import time
from collections.abc import AsyncIterator, Callable, Iterable, Sequence
from contextlib import asynccontextmanager, suppress
from typing import NamedTuple

from cachetools import TTLCache

from storystate.contracts.limits import MIB
from storystate.storage.redis.transaction import Stale
from storystate.storage.state.branch_feed import LONGEST_WALK
from storystate.storage.state.cells import Cells, Row
from storystate.storage.state.conversation import Conversation
from storystate.storage.state.shelves import Stamp
from storystate_workers.engine.history.cue import Cue
from storystate_workers.engine.history.index import MOST_HOLDERS
from storystate_workers.engine.services import Services
from storystate_workers.lookup.folding import fold
from storystate_workers.lookup.terms import stems, terms

IDLE_SECONDS = 3600
CACHE_BYTES = 64 * MIB
MEMORY_PER_TABLE, MEMORY_PER_ITEM, MEMORY_PER_TERM = 2000, 500, 100
# Of a larger table only the newest items are read, and of an item only the beginning.
MOST_ITEMS, MOST_CHARS = 20_000, 1000
PAGE_SIZE = 1000
BETWEEN_PAUSES = 200


class _Entry(NamedTuple):
    position: int
    # Of the cell's value, so that an item which is read again is not analysed again.
    checksum: int
    stems: tuple[str, ...]


class TableTerms:
    """An inverted index of one table. Its methods block."""

    def __init__(self, language: str) -> None:
        self.language = language
        self.memory = MEMORY_PER_TABLE
        self.entries: dict[str, _Entry] = {}
        self._holders: dict[str, set[str]] = {}

    def update(self, rows: Sequence[Row], gone: Iterable[str], text_of: Callable[[Row], str]) -> None:
        for key in gone:
            self._remove(key)
        for done, row in enumerate(rows):
            known = self.entries.get(row.key)
            if known is None or known[:2] != (row.position, hash(row.value)):
                found = stems(terms(fold(text_of(row)[:MOST_CHARS]), self.language), self.language)
                self._remove(row.key)
                self._add(row.key, _Entry(row.position, hash(row.value), tuple(map(sys.intern, set(found)))))
            if done % BETWEEN_PAUSES == 0:
                # Hands the GIL to the event loop.
                time.sleep(0)

    def best(self, cue: Cue, limit: int) -> list[str]:
        """Keys, by the rarity of the stems that they share with the cue, and the newest among equals."""
        weights = cue.context | cue.own
        scores: dict[str, float] = {}
        total = 0
        for count, stem in sorted((len(self._holders[stem]), stem) for stem in weights if stem in self._holders):
            if (total := total + count) > MOST_HOLDERS:
                break
            worth = weights[stem] * math.log(1 + len(self.entries) / count)
            for key in self._holders[stem]:
                scores[key] = scores.get(key, 0) + worth
        return heapq.nlargest(limit, scores, key=lambda key: (scores[key], self.entries[key].position))

    def _add(self, key: str, entry: _Entry) -> None:
        self.entries[key] = entry
        self.memory += MEMORY_PER_ITEM + MEMORY_PER_TERM * len(entry.stems)
        for stem in entry.stems:
            self._holders.setdefault(stem, set()).add(key)

    def _remove(self, key: str) -> None:
        if entry := self.entries.pop(key, None):
            self.memory -= MEMORY_PER_ITEM + MEMORY_PER_TERM * len(entry.stems)
            for stem in entry.stems:
                self._holders[stem].remove(key)
                if not self._holders[stem]:
                    del self._holders[stem]


class Source(NamedTuple):
    """Where a table lies."""

    conversation: Conversation
    cells: Cells
    collection: str
    # Of the user's shared state, if the cells are that.
    stamp: Stamp | None

    @property
    def is_shared(self) -> bool:
        return self.cells is not self.conversation.state

    @property
    def version(self) -> int | Stamp | None:
        return self.stamp if self.is_shared else self.conversation.turn.commit

    @property
    def key(self) -> tuple[str | None, ...]:
        record = self.conversation.record
        owner = ("user", record.character, record.user) if self.is_shared else ("conversation", record.id, record.epoch)
        return self.conversation.caller.namespace, *owner, self.collection


class _Followed(NamedTuple):
    terms: TableTerms
    version: int | Stamp | None
    # The keys that its last job had written, and may never have committed.
    unsure: set[str]


class Tables:
    """Those that one worker keeps."""

    def __init__(self) -> None:
        self._kept: TTLCache[tuple[str | None, ...], _Followed] = TTLCache(
            CACHE_BYTES, IDLE_SECONDS, getsizeof=lambda kept: min(kept.terms.memory, CACHE_BYTES)
        )

    def sweep(self) -> None:
        self._kept.expire()

    async def best(
        self, source: Source, text_of: Callable[[Row], str], cue: Cue, language: str, limit: int
    ) -> list[Row]:
        cells, collection = source.cells, source.collection
        # It is out of the cache while in use, so no other job shares it, and a failure leaves nothing half done.
        kept = self._kept.pop(source.key, None)
        kept = kept if kept and kept.terms.language == language else None
        index, written = kept.terms if kept else TableTerms(language), set(cells.changes().get(collection, ()))
        if kept and (changed := await _changed(source, kept.version)) is not None:
            keys = changed | written | kept.unsure
            rows = await _rows(source, list(keys))
        else:
            keys, rows = set(index.entries), await _newest(source)
        if keys or rows:
            await asyncio.to_thread(index.update, rows, keys - {row.key for row in rows}, text_of)
        best = index.best(cue, limit)
        self._kept[source.key] = _Followed(index, source.version, written)
        return await _rows(source, best)


async def _changed(source: Source, since: int | Stamp | None) -> set[str] | None:
    """None if that cannot be told: a shared state has no journal, and a discarded turn takes its commits along."""
    if since == source.version:
        return set()
    if isinstance(since, int) and isinstance(source.version, int) and abs(source.version - since) <= LONGEST_WALK:
        with suppress(Stale):
            commits = [step.commit for step in await source.conversation.journal.steps(since, source.version)]
            return {
                key for each in commits for by in (each.replaced, each.spliced) for key in by.get(source.collection, ())
            }
    return None


async def _rows(source: Source, keys: Sequence[str]) -> list[Row]:
    await source.cells.fetch(source.collection, keys)
    return [row for key in keys if (row := await source.cells.row(source.collection, key))]


async def _newest(source: Source) -> list[Row]:
    rows, after = await source.cells.page(source.collection, None, PAGE_SIZE, reverse=True)
    while after is not None and len(rows) < MOST_ITEMS:
        page, after = await source.cells.page(source.collection, after, PAGE_SIZE, reverse=True)
        rows += page
    return rows


@asynccontextmanager
async def tables(_: Services) -> AsyncIterator[Tables]:
    yield Tables()
