"""The state of the whole deployment, for Prometheus and for the ops summary."""

import asyncio
from collections import Counter
from importlib.metadata import version
from typing import NamedTuple, Self, get_args

import msgspec

from storystate.contracts.ops import Process, Queue, RedisState, Series, Summary, TenantUsage, Tier
from storystate.settings import Settings
from storystate.storage import metrics, token_usage
from storystate.storage.database import Database
from storystate.storage.keys import Namespace
from storystate.storage.queue import JobQueue
from storystate.storage.tenants import Tenant
from storystate.telemetry import traffic


class Overview(NamedTuple):
    measured: dict[Series, float]
    processes: list[Process]
    workers: int
    queue: Queue
    redis: RedisState

    @classmethod
    async def read(cls, database: Database, settings: Settings) -> Self:
        measured, presences, state, redis = await asyncio.gather(
            metrics.totals(database),
            metrics.presences(database),
            JobQueue(database).state(),
            metrics.redis_state(database),
        )
        for presence in presences:
            for series, value in presence.gauges:
                measured[series] = max(value, measured.get(series, value))
        processes = sorted((each.process for each in presences), key=lambda process: (process.tier, process.started))
        queue = Queue(state.jobs, settings.queue_size, state.oldest_ms / 1000)
        return cls(measured, processes, state.workers, queue, redis)

    def series(self) -> dict[Series, float]:
        redis = self.redis
        gauges = {
            _gauge("workers", "Workers that are taking jobs"): self.workers,
            _gauge("queue_depth", "Jobs that are waiting or running"): self.queue.jobs,
            _gauge("queue_capacity", "The depth at which jobs are refused"): self.queue.capacity,
            _gauge("queue_oldest_age_seconds", "The age of the oldest unfinished job"): self.queue.oldest_seconds,
            _gauge("redis_memory_bytes", "The memory that Redis uses"): redis.memory_bytes,
            _gauge("redis_max_memory_bytes", "Redis's maxmemory, or 0 for none"): redis.max_memory_bytes or 0,
            _gauge("redis_durable", "1 if Redis keeps an append-only file"): redis.durable,
            _gauge("redis_replicas", "Replicas connected to Redis"): redis.replicas,
        }
        for tier in get_args(Tier):
            peaks = [process.peak_memory_bytes for process in self.processes if process.tier == tier]
            gauges[_gauge("processes", "Live processes", tier=tier)] = len(peaks)
            gauges[_gauge("peak_memory_bytes", "The largest live process's peak", tier=tier)] = max(peaks, default=0)
        return self.measured | gauges

    async def summary(self, database: Database, tenants: list[Tenant], next_cursor: str | None) -> Summary:
        kills = Counter[str]()
        for series, count in self._named("storystate_sandbox_kills_total").items():
            kills[dict(series.labels)["reason"]] += int(count)
        return Summary(
            version("storystate"),
            traffic.summarize(await metrics.recent_steps(database)),
            self.queue,
            self.workers,
            self.processes,
            self.redis,
            max(self._named("storystate_snapshot_lag_seconds").values(), default=None),
            dict(kills),
            await _usage(database, tenants),
            next_cursor,
        )

    def _named(self, name: str) -> dict[Series, float]:
        return {series: value for series, value in self.measured.items() if series.name == name}


def _gauge(name: str, description: str, **labels: str) -> Series:
    return Series(f"storystate_{name}", "gauge", description, tuple(labels.items()))


async def _usage(database: Database, tenants: list[Tenant]) -> list[TenantUsage]:
    async def usage_of(tenant: Tenant, requests: int, throttled: int) -> TenantUsage:
        namespace = Namespace(tenant.namespace)
        holdings = await metrics.holdings(database, namespace)
        return TenantUsage(
            id=tenant.id,
            **holdings._asdict(),
            model_tokens_today=await token_usage.used_today(database, namespace),
            requests=requests,
            throttled=throttled,
            limits=msgspec.structs.asdict(tenant.limits),
        )

    namespaces = [tenant.namespace for tenant in tenants]
    recent = [await metrics.recent_by_tenant(database, namespaces, name) for name in ("requests", "throttled")]
    return await asyncio.gather(*map(usage_of, tenants, *recent))
