"""Counting and timing what happens on every request, where an OpenTelemetry instrument would cost too much."""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime
from itertools import accumulate

from storystate.contracts.ops import Latency, Series, Traffic, TrafficStep
from storystate.storage.tenancy.metrics import STEP_SECONDS, RecentCounts

# Every histogram's buckets, in seconds.
BOUNDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0, 60.0)
BUCKETS = (*map(str, BOUNDS), "+Inf")


# The last few minutes of requests, for operators who have no Prometheus.
unreported = RecentCounts()


@dataclass(slots=True)
class Histogram:
    counts: list[int] = field(default_factory=lambda: [0] * len(BUCKETS))
    seconds: float = 0

    def growth(
        self, name: str, description: str, labels: tuple[tuple[str, str], ...]
    ) -> Iterator[tuple[Series, float]]:
        yield Series(name, "histogram", description, labels, "sum"), self.seconds
        for bucket, count in zip(BUCKETS, self.counts, strict=True):
            if count:
                yield Series(name, "histogram", description, labels, bucket), count


class Timings:
    """Gives the metrics NAMEs_total, and NAME_duration_seconds, which does without the last label."""

    def __init__(self, name: str, what: str, labels: tuple[str, ...]) -> None:
        self._name, self._what, self._labels = name, what, labels
        self._recorded: defaultdict[tuple[object, ...], Histogram] = defaultdict(Histogram)

    def record(self, seconds: float, *labels: object) -> None:
        histogram = self._recorded[labels]
        histogram.counts[bisect_left(BOUNDS, seconds)] += 1
        histogram.seconds += seconds

    def take(self) -> Iterator[tuple[Series, float]]:
        """The growth since the last time."""
        recorded, self._recorded = self._recorded, defaultdict(Histogram)
        for values, histogram in recorded.items():
            labels = tuple(zip(self._labels, map(str, values), strict=True))
            yield Series(f"{self._name}s_total", "counter", self._what, labels), sum(histogram.counts)
            yield from histogram.growth(f"{self._name}_duration_seconds", f"{self._what}, by time taken", labels[:-1])


REQUESTS = Timings("storystate_http_request", "Requests answered", ("method", "route", "status"))
JOBS = Timings("storystate_job", "Jobs done by workers", ("operation", "status"))


def record_traffic(seconds: float, status: int, namespace: str | None) -> None:
    overall = unreported.overall
    overall[BUCKETS[bisect_left(BOUNDS, seconds)]] += 1
    if status >= 500:
        overall["errors"] += 1
    elif status == 429:
        overall["throttled"] += 1
    if namespace is not None:
        unreported.by_tenant[namespace, "requests"] += 1
        if status == 429:
            unreported.by_tenant[namespace, "throttled"] += 1


def summarize_traffic(steps: dict[int, Counter[str]]) -> Traffic:
    """`steps` has the counts of each step by the time at which it began."""
    history = [
        TrafficStep(datetime.fromtimestamp(began, UTC), _requests(counts), counts["errors"], counts["throttled"])
        for began, counts in steps.items()
    ]
    total = sum(steps.values(), Counter[str]())
    seconds, requests = len(steps) * STEP_SECONDS, _requests(total)
    latency = Latency(*(_quantile_ms(total, share) for share in (0.5, 0.95, 0.99))) if requests else None
    return Traffic(
        seconds, requests, round(requests / seconds, 2), total["errors"], total["throttled"], latency, history
    )


def _requests(counts: Counter[str]) -> int:
    return sum(counts[bucket] for bucket in BUCKETS)


def _quantile_ms(counts: Counter[str], share: float) -> float:
    """Interpolated within its bucket, as Prometheus does."""
    up_to = list(accumulate(counts[bucket] for bucket in BUCKETS))
    rank = share * up_to[-1]
    index = bisect_left(up_to, rank)
    low, high = (0, *BOUNDS, BOUNDS[-1])[index : index + 2]
    return round(1000 * (high - (high - low) * (up_to[index] - rank) / counts[BUCKETS[index]]), 2)
