"""The measurements of all processes together. Every key here expires, and none is part of a snapshot."""

import asyncio
import math
import secrets
import time
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import msgspec

from storystate.contracts.ops import Process, Series
from storystate.storage import keys
from storystate.storage.redis import kept_bytes
from storystate.storage.redis.database import Database, pairs
from storystate.storage.redis.transaction import Transaction

STEP_SECONDS = 10
STEPS = 30
PRESENCE_SECONDS = 10
TOTALS_SECONDS = 24 * 3600
# Counts can only be added up, so a report's slowest request is counted under this and its milliseconds.
SLOWEST = "slowest:"

_decode_series = msgspec.json.Decoder(Series).decode


def current_step() -> int:
    """The time at which it began."""
    return int(time.time()) // STEP_SECONDS * STEP_SECONDS


@dataclass(slots=True)
class RecentCounts:
    overall: Counter[str] = field(default_factory=Counter)
    # By namespace and name.
    by_tenant: Counter[tuple[str, str]] = field(default_factory=Counter)
    step: int = field(default_factory=current_step)
    slowest_seconds: float = 0

    def take(self) -> "RecentCounts":
        taken = RecentCounts(self.overall, self.by_tenant, self.step, self.slowest_seconds)
        self.overall, self.by_tenant, self.step, self.slowest_seconds = Counter(), Counter(), current_step(), 0
        return taken


class Holdings(NamedTuple):
    characters: int
    conversations: int
    stored_bytes: int
    queued_jobs: int
    overhead_bytes: int = 0
    kept_bytes: int = 0
    queued_bytes: int = 0


def report(
    process_id: str,
    presence: Process | None,
    growth: Mapping[Series, float],
    recent: RecentCounts,
    *earlier: RecentCounts,
) -> Transaction:
    """Committing it a second time raises Stale, and counts nothing. No presence says that the process is ending."""
    transaction, now = Transaction(), time.time()
    receipt, report_id = keys.report_receipt(process_id), secrets.token_hex(8)
    transaction.require(receipt, report_id, None)
    # A full Redis lets a script go on if its first write frees memory, so metrics outlast that too.
    transaction.add("DEL", receipt)
    transaction.add("HSET", receipt, report_id, 1)
    transaction.add("EXPIRE", receipt, TOTALS_SECONDS)
    if presence is None:
        transaction.add("DEL", keys.presence(process_id))
    else:
        transaction.add("SET", keys.presence(process_id), msgspec.json.encode(presence), "EX", PRESENCE_SECONDS)
    transaction.add("ZADD", keys.PROCESSES, now, process_id)
    transaction.add("ZREMRANGEBYSCORE", keys.PROCESSES, "-inf", now - 600)
    for series, value in growth.items():
        transaction.add("HINCRBYFLOAT", keys.METRIC_TOTALS, msgspec.json.encode(series), value)
    for key in (keys.METRIC_TOTALS, keys.PROCESSES):
        transaction.add("EXPIRE", key, TOTALS_SECONDS)
    for counts in (*earlier, recent):
        _add_step(transaction, counts)
    return transaction


def _add_step(transaction: Transaction, counts: RecentCounts) -> None:
    overall, by_tenant = keys.recent_counts(counts.step), keys.recent_counts_by_tenant(counts.step)
    for name, count in counts.overall.items():
        transaction.add("HINCRBY", overall, name, count)
    if counts.slowest_seconds:
        transaction.add("HINCRBY", overall, f"{SLOWEST}{math.ceil(counts.slowest_seconds * 1000)}", 1)
    for (namespace, name), count in counts.by_tenant.items():
        transaction.add("HINCRBY", by_tenant, keys.digest(namespace, name), count)
    for key in (overall, by_tenant):
        transaction.add("EXPIRE", key, STEP_SECONDS * (STEPS + 1))


async def totals(database: Database) -> dict[Series, float]:
    stored = pairs(await database.call("HGETALL", keys.METRIC_TOTALS))
    return {_decode_series(series): float(value) for series, value in stored}


async def processes(database: Database) -> list[Process]:
    ids = await database.call("ZRANGE", keys.PROCESSES, 0, -1)
    stored = await asyncio.gather(*(database.call("GET", keys.presence(each.decode())) for each in ids))
    return [msgspec.json.decode(each, type=Process) for each in stored if each]


async def recent_steps(database: Database) -> dict[int, Counter[str]]:
    steps = _steps()
    stored = await asyncio.gather(*(database.call("HGETALL", keys.recent_counts(step)) for step in steps))
    counts = [Counter({name.decode(): int(count) for name, count in pairs(each)}) for each in stored]
    return dict(zip(steps, counts, strict=True))


async def recent_by_tenant(database: Database, namespaces: list[str], name: str) -> list[int]:
    if not namespaces:
        return []
    fields = [keys.digest(namespace, name) for namespace in namespaces]
    stored = await asyncio.gather(
        *(database.call("HMGET", keys.recent_counts_by_tenant(step), *fields) for step in _steps())
    )
    return [sum(map(int, filter(None, counts))) for counts in zip(*stored, strict=True)]


async def holdings(database: Database, namespace: keys.Namespace) -> Holdings:
    counts = await asyncio.gather(
        database.total("ZCARD", namespace.characters),
        database.total("ZCARD", namespace.conversations),
        database.total("HGET", namespace.usage, "bytes"),
        database.total("HGET", namespace.job_counts, "queued"),
        database.total("HGET", namespace.usage, "overhead"),
        kept_bytes.total(database, namespace),
        database.total("HGET", namespace.job_counts, "bytes"),
    )
    return Holdings(*counts)


def _steps() -> range:
    latest = current_step()
    return range(latest - (STEPS - 1) * STEP_SECONDS, latest + 1, STEP_SECONDS)
