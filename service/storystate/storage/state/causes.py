"""Who wrote a store's cells. A commit keeps this, so it follows swipes, merges, forks and snapshots unaided."""

from collections import Counter
from collections.abc import Iterable
from typing import Any, NamedTuple

import msgspec

from storystate.contracts.changes import CauseKind

# Each has the fields of a `Cause`, without the last ones that are empty.
Writers = tuple[tuple[Any, ...], ...]
# By collection, then by key.
WritersByCell = dict[str, dict[str, Writers]]


class Causes(NamedTuple):
    """Most writes have one cause, so only the cells that have another are named."""

    usual: Writers = ()
    others: WritersByCell = {}

    def of(self, collection: str, key: str) -> Writers:
        return self.others[collection].get(key, self.usual) if collection in self.others else self.usual


UNKNOWN = Causes()


def decode_causes(stored: bytes) -> Causes:
    return Causes(*msgspec.json.decode(stored, type=tuple[Writers, WritersByCell]))


def caused_by(kind: CauseKind, *names: str) -> Causes:
    return Causes(((kind, *names),))


def summed_up(writes: Iterable[tuple[str, str, Writers]]) -> Causes:
    """From each write's collection, key and writers, oldest first. Only stores count, whose names begin with an id."""
    by_cell = WritersByCell()
    for collection, key, writers in writes:
        if not collection.startswith("/"):
            by_key = by_cell.setdefault(collection, {})
            by_key[key] = tuple(dict.fromkeys(by_key[key] + writers)) if key in by_key else writers
    counts = Counter(writers for by_key in by_cell.values() for writers in by_key.values())
    usual = max(counts, key=counts.__getitem__, default=())
    return Causes(usual, by_cell if len(counts) > 1 else {})
