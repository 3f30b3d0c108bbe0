"""A write's answer stays in Redis for a while, in case its caller misses it. One that was heard need not."""

from collections import defaultdict
from dataclasses import dataclass, field

from storystate.storage import keys
from storystate.storage.redis.database import Database, Script
from storystate.storage.redis.kept_bytes import KEY_BYTES
from storystate.storage.redis.nodes import Partition

# Fewer are left to expire, so that a small answer seldom costs a command.
BATCH_BYTES = 32 * 1024

_FORGET = Script("forget_answers")


@dataclass(slots=True)
class _Batch:
    keys: list[str] = field(default_factory=list)
    size: int = 0


class HeardAnswers:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._batches = defaultdict[Partition, _Batch](_Batch)

    def forget(self, owner: str, answer_key: str, size: int) -> None:
        batch = self._batches[partition := self._database.at(owner)]
        batch.keys += (answer_key, keys.kept_answers(owner))
        batch.size += KEY_BYTES + size
        if batch.size >= BATCH_BYTES:
            partition.run(_FORGET, self._batches.pop(partition).keys).cancel()
