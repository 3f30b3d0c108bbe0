"""The state of the whole deployment, for Prometheus and for the ops summary."""

import asyncio
from collections import Counter
from collections.abc import Collection, Sequence
from importlib.metadata import version
from typing import NamedTuple, Self, get_args

import msgspec

from storystate.contracts.ops import Archive, Process, Queue, RedisNode, RedisState, Series, Summary, TenantUsage, Tier
from storystate.settings import Settings
from storystate.storage.keys import Namespace
from storystate.storage.queue.jobs import JobQueue
from storystate.storage.redis import health
from storystate.storage.redis.database import Database
from storystate.storage.snapshots.status import SnapshotStatus, snapshot_status
from storystate.storage.state import stubs
from storystate.storage.tenancy import metrics
from storystate.storage.tenancy.allowances import tokens_used_today
from storystate.storage.tenancy.tenants import Tenant
from storystate.telemetry.redis_series import redis_series
from storystate.telemetry.timings import REFUSED, summarize_traffic


class Overview(NamedTuple):
    measured: dict[Series, float]
    processes: list[Process]
    workers: int
    queue: Queue
    redis: RedisState
    snapshots: SnapshotStatus
    archived: int = 0
    nodes: Sequence[RedisNode] = ()
    required_replicas: int = 0

    @classmethod
    async def read(cls, database: Database, settings: Settings) -> Self:
        measured, processes, state, nodes, snapshots, archived = await asyncio.gather(
            metrics.totals(database),
            metrics.processes(database),
            JobQueue(database).state(),
            health.read_nodes(database),
            snapshot_status(database),
            stubs.count_all(database),
        )
        processes.sort(key=lambda process: (process.tier, process.started))
        queue = Queue(state.jobs, settings.queue_size, state.oldest_ms / 1000)
        redis = health.together(nodes)
        return cls(measured, processes, state.workers, queue, redis, snapshots, archived, nodes, database.replicas)

    def series(self) -> dict[Series, float]:
        snapshots = self.snapshots
        gauges = {
            _gauge("workers", "Workers that are taking jobs"): self.workers,
            _gauge("queue_depth", "Jobs that are waiting or running"): self.queue.jobs,
            _gauge("queue_capacity", "The depth at which jobs are refused"): self.queue.capacity,
            _gauge("queue_oldest_age_seconds", "The age of the oldest unfinished job"): self.queue.oldest_seconds,
            _gauge("snapshot_lag_seconds", "The age of the oldest change that is not on disk"): snapshots.lag_seconds,
            _gauge("snapshot_pending", "Snapshots that are waiting to be written"): snapshots.pending,
            _gauge("archived_conversations", "Conversations whose snapshot is their only copy"): self.archived,
        }
        for tier in get_args(Tier):
            peaks = [process.peak_memory_bytes for process in self.processes if process.tier == tier]
            gauges[_gauge("processes", "Live processes", tier=tier)] = len(peaks)
            gauges[_gauge("peak_memory_bytes", "The largest live process's peak", tier=tier)] = max(peaks, default=0)
        return self.measured | gauges | dict(redis_series(self.nodes, self.required_replicas))

    async def summary(self, database: Database, tenants: list[Tenant], next_cursor: str | None) -> Summary:
        kills = Counter[str]()
        for series, count in self.measured.items():
            if series.name == "storystate_sandbox_kills_total":
                kills[dict(series.labels)["reason"]] += int(count)
        traffic = summarize_traffic(await metrics.recent_steps(database))
        totals = ("archivings_total", "wake_duration_seconds", "archive_failures_total")
        return Summary(
            version("storystate"),
            traffic,
            self.queue,
            self.workers,
            self.processes,
            self.redis,
            self.snapshots.lag_seconds,
            self.snapshots.pending,
            self.snapshots.failure,
            dict(kills),
            await _usage(database, tenants, traffic.refusals),
            next_cursor,
            list(self.nodes),
            list(health.warnings(self.nodes, self.required_replicas)),
            Archive(self.archived, *map(self._count, totals)),
        )

    def _count(self, name: str) -> int:
        """Of a counter or a histogram, over all of its labels."""
        parts = self.measured.items()
        return int(sum(count for each, count in parts if each.name == f"storystate_{name}" and each.part != "sum"))


def _gauge(name: str, description: str, **labels: str) -> Series:
    return Series(f"storystate_{name}", "gauge", description, tuple(labels.items()))


async def _usage(database: Database, tenants: list[Tenant], limits_met: Collection[str]) -> list[TenantUsage]:
    async def usage_of(tenant: Tenant, requests: int, throttled: int, errors: int, *refusals: int) -> TenantUsage:
        namespace = Namespace(tenant.namespace)
        holdings = await metrics.holdings(database, namespace)
        return TenantUsage(
            id=tenant.id,
            **holdings._asdict(),
            model_tokens_today=await tokens_used_today(database, namespace),
            requests=requests,
            throttled=throttled,
            limits=msgspec.structs.asdict(tenant.limits) | msgspec.structs.asdict(tenant.all_later_limits),
            errors=errors,
            refusals={limit: count for limit, count in zip(limits_met, refusals, strict=True) if count},
        )

    namespaces = [tenant.namespace for tenant in tenants]
    names = ("requests", "throttled", "errors", *(REFUSED + limit for limit in limits_met))
    recent = [await metrics.recent_by_tenant(database, namespaces, name) for name in names]
    return await asyncio.gather(*map(usage_of, tenants, *recent))
