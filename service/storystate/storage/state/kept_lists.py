"""The text of long lists, such as the stats' history, which a store's every answer has whole.

Such a list mostly grows at its end. So a worker keeps the text, and brings it to another commit through the journal.
"""

import asyncio
from collections.abc import Iterable, Sequence
from functools import partial
from typing import NamedTuple

from cachetools import LRUCache

from storystate import pacing
from storystate.storage.keys import Shelf
from storystate.storage.redis.database import Database
from storystate.storage.redis.transaction import Stale
from storystate.storage.state.cells import FEW_CELLS, Cells, Known, Row
from storystate.storage.state.journal import Journal, Step
from storystate.storage.state.shelves import Cell

ALL_BYTES = 32 * 1024 * 1024
SHORTEST_BYTES, LONGEST_BYTES = 4 * 1024, 4 * 1024 * 1024
LONGEST_WALK = 200


class Kept(NamedTuple):
    commit: int
    length: int
    # Each value, after a comma.
    text: bytes


_kept: LRUCache[tuple[str, str], Kept] = LRUCache(ALL_BYTES, getsizeof=lambda kept: len(kept.text))


class ListKeepingCells(Cells):
    """A conversation's state at one commit."""

    def __init__(
        self, database: Database, shelf: Shelf, last_position: int, journal: Journal, commit: int, known: Known | None
    ) -> None:
        super().__init__(database, shelf, last_position, partial(journal.changes, target=commit), known)
        self._journal = journal
        self._commit = commit
        self._texts: dict[str, bytes] = {}

    async def as_array(self, collection: str) -> bytes:
        known, staged = self._known[collection], self._staged[collection]
        if len(staged) > FEW_CELLS or any(map(known.get, staged)):
            return await super().as_array(collection)
        if collection not in self._texts:
            self._texts[collection] = await self._stored_text(collection)
        text = self._texts[collection] + _listed(sorted(filter(None, staged.values())))
        return b"[%b]" % text[1:]

    async def _stored_text(self, collection: str) -> bytes:
        """Of the list without what this work has added."""
        added = [cell.position for cell in self._staged[collection].values() if cell]
        before = min(added, default=None)
        kept, last = await asyncio.gather(self._find(collection), self.scan(collection, 1, after=before, reverse=True))
        length = await self.count(collection) - len(added)
        # After a restore, or a failover that lost writes, a commit's number may have been given again.
        if kept and kept[0] == length and kept[1].endswith(_listed(last)):
            text = kept[1]
        else:
            rows = last if length <= 1 else (await self.scan(collection))[:length]
            text = await pacing.aside(length, _listed, rows)
        if SHORTEST_BYTES <= len(text) <= LONGEST_BYTES:
            _kept[self._journal.name, collection] = Kept(self._commit, length, text)
        return text

    async def _find(self, collection: str) -> tuple[int, bytes] | None:
        """The length and the text that follow from what is kept."""
        kept = _kept.get((self._journal.name, collection))
        if kept is None or abs(kept.commit - self._commit) > LONGEST_WALK:
            return None
        try:
            steps = await self._journal.steps(kept.commit, self._commit)
        except Stale:
            # A discarded turn takes its commits along.
            return None
        return _after(steps, collection, kept.length, kept.text)


def _listed(cells: Iterable[Cell | Row]) -> bytes:
    return b",".join([b"", *(cell.value for cell in cells)])


def _after(steps: Sequence[Step], collection: str, length: int, text: bytes) -> tuple[int, bytes] | None:
    """None if one of them did anything to the list but add to it."""
    for step in steps:
        pairs = step.commit.replaced.get(collection, {}).values()
        added = sorted(after for before, after in pairs if after and not before)
        if len(added) < len(pairs) or collection in step.commit.spliced:
            return None
        end = b"".join([b"," + value for _, value in added])
        text = text.removesuffix(end) if step.backwards else text + end
        length += -len(added) if step.backwards else len(added)
    return length, text


def forget_all() -> None:
    _kept.clear()
