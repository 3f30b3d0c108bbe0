from datetime import datetime
from typing import Annotated, Literal

from msgspec import Meta, Struct

Tier = Literal["api", "worker"]


class Series(Struct, frozen=True, array_like=True):
    """One number of one metric, under its name in Prometheus."""

    name: str
    kind: Literal["counter", "gauge", "histogram"]
    description: str
    labels: tuple[tuple[str, str], ...] = ()
    # Of a histogram: "sum", or the upper bound of the one bucket that is counted.
    part: str = ""


class Process(Struct):
    tier: Tier
    host: str
    pid: int
    started: datetime
    peak_memory_bytes: int


class Latency(Struct):
    p50: float
    p95: float
    p99: float


class TrafficStep(Struct):
    time: datetime
    requests: int
    errors: int
    throttled: int
    measured_seconds: Annotated[float, Meta(description="0 if no API process counted this step.")] = 0


Refusals = Annotated[
    dict[str, int],
    Meta(description="413 and 429 answers by the limit's name, `provider` for the model provider's 429, or `other`."),
]


class Traffic(Struct):
    """Requests to /v1 in the last `seconds`. Errors are 5xx answers, and throttled ones the service's own 429."""

    seconds: int
    requests: int
    requests_per_second: Annotated[float, Meta(description="Over the time that was measured.")]
    errors: int
    throttled: int
    latency_ms: Latency | None
    history: list[TrafficStep]
    refusals: Refusals = {}


class Queue(Struct):
    jobs: int
    capacity: int
    oldest_seconds: float


class RedisState(Struct):
    """Of all the nodes that report their state, together."""

    memory_bytes: int
    max_memory_bytes: int | None
    durable: Annotated[bool, Meta(description="Whether the append-only file is on.")]
    replicas: int


class RedisNodeState(RedisState):
    """Of one node."""

    eviction_policy: str | None
    evicted_keys: int
    commands: Annotated[int, Meta(description="How many it has run since it started.")]

    @property
    def evicts(self) -> bool:
        return self.eviction_policy not in (None, "noeviction")


class RedisNode(Struct):
    """One primary. A single Redis holds the only partition."""

    address: str
    partitions: int
    state: Annotated[RedisNodeState | None, Meta(description="Null if it does not answer INFO.")]


class TenantUsage(Struct):
    """`requests`, `throttled`, `errors` and `refusals` cover the same time as the summary's traffic."""

    id: str
    characters: int
    conversations: int
    stored_bytes: int
    model_tokens_today: int
    queued_jobs: int
    requests: int
    throttled: int
    limits: dict[str, float]
    overhead_bytes: int = 0
    kept_bytes: int = 0
    queued_bytes: int = 0
    errors: int = 0
    refusals: Refusals = {}


class Archive(Struct, frozen=True):
    """How many conversations are out of Redis now, and the totals since the metrics began."""

    conversations: int = 0
    archivings: int = 0
    wakes: int = 0
    failures: int = 0


class Summary(Struct):
    version: str
    traffic: Traffic
    queue: Queue
    workers: int
    processes: list[Process]
    redis: RedisState
    snapshot_lag_seconds: float
    snapshot_pending: int
    snapshot_failure: Annotated[str | None, Meta(description="Why snapshots are failing, while they are.")]
    sandbox_kills: dict[str, int]
    tenants: list[TenantUsage]
    next_cursor: str | None
    redis_nodes: list[RedisNode] = []
    redis_warnings: Annotated[list[str], Meta(description="What to change about Redis, and why.")] = []
    archive: Archive = Archive()
