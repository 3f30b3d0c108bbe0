"""What a worker last read and wrote of a conversation, so that the next job need not read it again.

A memo names the version that its job was about to commit. Versions are random, so if that commit failed, or another
followed it, it never matches. Losing one costs a round trip or two, and nothing else.
"""

from operator import itemgetter
from typing import NamedTuple

from cachetools import LRUCache

from storystate.storage.state.cells import Known

TOTAL_BYTES = 16 * 1024 * 1024
BYTES_EACH = 256 * 1024


class Memo(NamedTuple):
    version: str | None
    records: Known
    commit: int
    state: Known


_memos: LRUCache[str, tuple[int, Memo]] = LRUCache(TOTAL_BYTES, getsizeof=itemgetter(0))


def recall(root: str, version: str | None) -> Memo | None:
    _, memo = _memos.pop(root, (0, None))
    return memo if memo and memo.version == version else None


def keep(root: str, memo: Memo) -> None:
    if (size := memo.records.memory + memo.state.memory) <= BYTES_EACH:
        _memos[root] = (size, memo)


def forget_all() -> None:
    _memos.clear()
