"""What a worker last read and wrote of its recent conversations, so that the next job need not read it again.

A memo names the version that its job was about to commit. Versions are random, so if that commit failed, or
another followed it, the memo never matches. Losing one costs a round trip or two, and nothing else.
"""

from typing import NamedTuple

from cachetools import TTLCache

from storystate.storage.cells import Known

KEEP_SECONDS = 300
TOTAL_BYTES = 16 * 1024 * 1024
BYTES_EACH = 256 * 1024
# Roughly what Python spends on a cell, or on a collection, beside the values.
OVERHEAD_BYTES = 300


class Memo(NamedTuple):
    version: str | None
    records: Known
    commit: int
    state: Known


_memos: TTLCache[str, tuple[int, Memo]] = TTLCache(TOTAL_BYTES, KEEP_SECONDS, getsizeof=lambda kept: kept[0])


def recall(root: str, version: str | None) -> Memo | None:
    _, memo = _memos.pop(root, (0, None))
    return memo if memo and memo.version == version else None


def keep(root: str, memo: Memo) -> None:
    collections = [*memo.records.cells.values(), *memo.state.cells.values()]
    size = OVERHEAD_BYTES * (len(collections) + sum(map(len, collections)))
    if size <= BYTES_EACH:
        size += sum([len(cell.value) for cells in collections for cell in cells.values() if cell])
    if size <= BYTES_EACH:
        _memos[root] = (size, memo)
