"""The text of long lists, such as the stats' history, which a store's every answer has whole.

Such a list mostly grows at its end. So a worker keeps the text, and brings it to another commit through the journal.
"""

from collections.abc import Sequence
from typing import NamedTuple

from cachetools import LRUCache

from storystate.storage.redis.transaction import Stale
from storystate.storage.state.journal import Journal, Step

ALL_BYTES = 32 * 1024 * 1024
SHORTEST_BYTES, LONGEST_BYTES = 4 * 1024, 4 * 1024 * 1024
LONGEST_WALK = 200


class Kept(NamedTuple):
    commit: int
    length: int
    # Each value, after a comma.
    text: bytes


_kept: LRUCache[tuple[str, str], Kept] = LRUCache(ALL_BYTES, getsizeof=lambda kept: len(kept.text))


class KeptLists:
    """Those of one conversation, at one commit."""

    def __init__(self, journal: Journal, commit: int) -> None:
        self._journal = journal
        self._commit = commit

    async def find(self, collection: str) -> tuple[int, bytes] | None:
        kept = _kept.get((self._journal.name, collection))
        if kept is None or abs(kept.commit - self._commit) > LONGEST_WALK:
            return None
        try:
            steps = await self._journal.steps(kept.commit, self._commit)
        except Stale:
            # A discarded turn takes its commits along.
            return None
        return _after(steps, collection, kept.length, kept.text)

    def keep(self, collection: str, length: int, text: bytes) -> None:
        if SHORTEST_BYTES <= len(text) <= LONGEST_BYTES:
            _kept[self._journal.name, collection] = Kept(self._commit, length, text)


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


def forget_lists() -> None:
    _kept.clear()
