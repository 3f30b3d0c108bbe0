"""Counting and timing what happens on every request, where an OpenTelemetry instrument would cost too much."""

import time
from bisect import bisect_left
from collections import Counter, defaultdict, deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime
from itertools import accumulate

from storystate.contracts.ops import Latency, Series, Traffic, TrafficStep
from storystate.storage.tenancy.metrics import SLOWEST, STEP_SECONDS, STEPS, RecentCounts, current_step
from storystate.telemetry.refusals import PROVIDER

# Every histogram's buckets, in seconds.
BOUNDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0, 60.0)
BUCKETS = (*map(str, BOUNDS), "+Inf")
# Among a step's counts: an API process was there to count, and before a limit's name, the refusals for it.
WATCHED, REFUSED = "watched", "refused:"

# The last few minutes of requests, for operators who have no Prometheus.
unreported = RecentCounts()
# Steps that ended before they could be reported, as when Redis is away.
_ended = deque[RecentCounts](maxlen=STEPS)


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


def record_traffic(seconds: float, status: int, namespace: str | None, refused_for: str | None = None) -> None:
    counts = _this_step()
    counts.overall[BUCKETS[bisect_left(BOUNDS, seconds)]] += 1
    counts.slowest_seconds = max(counts.slowest_seconds, seconds)
    if namespace is not None:
        counts.by_tenant[namespace, "requests"] += 1
    if status >= 400:
        for name in _failures(status, refused_for):
            counts.overall[name] += 1
            if namespace is not None:
                counts.by_tenant[namespace, name] += 1


def _failures(status: int, refused_for: str | None) -> Iterator[str]:
    if status >= 500:
        yield "errors"
    elif status == 429 and refused_for != PROVIDER:
        yield "throttled"
    if refused_for:
        yield REFUSED + refused_for


def note_watching() -> None:
    """Tells a step without requests from one that nothing measured."""
    _this_step().overall[WATCHED] = 1


def take_traffic() -> list[RecentCounts]:
    """What has been counted since the last time, in the steps in which it happened."""
    taken = [unreported.take(), *_ended]
    _ended.clear()
    return taken


def _this_step() -> RecentCounts:
    if unreported.step != current_step():
        _ended.append(unreported.take())
    return unreported


def summarize_traffic(steps: dict[int, Counter[str]]) -> Traffic:
    """`steps` has the counts of each step by the time at which it began."""
    history = [_step(began, counts) for began, counts in steps.items()]
    total = sum(steps.values(), Counter[str]())
    requests, measured = _requests(total), sum(step.measured_seconds for step in history)
    latency = Latency(*(_quantile_ms(total, share) for share in (0.5, 0.95, 0.99))) if requests else None
    rate = round(requests / max(measured, 1), 2)
    refusals = {name.removeprefix(REFUSED): count for name, count in total.items() if name.startswith(REFUSED)}
    seconds = len(steps) * STEP_SECONDS
    return Traffic(seconds, requests, rate, total["errors"], total["throttled"], latency, history, refusals)


def _step(began: int, counts: Counter[str]) -> TrafficStep:
    seconds = round(min(STEP_SECONDS, time.time() - began), 2) if counts else 0
    start = datetime.fromtimestamp(began, UTC)
    return TrafficStep(start, _requests(counts), counts["errors"], counts["throttled"], seconds)


def _requests(counts: Counter[str]) -> int:
    return sum(counts[bucket] for bucket in BUCKETS)


def _quantile_ms(counts: Counter[str], share: float) -> float:
    """Interpolated within its bucket, as Prometheus does, but the last bucket ends at the slowest request."""
    up_to = list(accumulate(counts[bucket] for bucket in BUCKETS))
    rank = share * up_to[-1]
    index = bisect_left(up_to, rank)
    low, high = (0, *BOUNDS, BOUNDS[-1])[index : index + 2]
    slowest = max((int(name.removeprefix(SLOWEST)) for name in counts if name.startswith(SLOWEST)), default=0) / 1000
    if up_to[index] == up_to[-1] and slowest > low:
        high = slowest
    return round(1000 * (high - (high - low) * (up_to[index] - rank) / counts[BUCKETS[index]]), 2)
