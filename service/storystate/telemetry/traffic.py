"""The last few minutes of requests, for operators who have no Prometheus."""

from bisect import bisect_left
from collections import Counter
from datetime import UTC, datetime
from itertools import accumulate

from storystate.contracts.ops import Latency, Traffic, TrafficStep
from storystate.storage.metrics import STEP_SECONDS, RecentCounts
from storystate.telemetry.timings import BOUNDS, BUCKETS

unreported = RecentCounts()


def record(seconds: float, status: int, namespace: str | None) -> None:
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


def summarize(steps: dict[int, Counter[str]]) -> Traffic:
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
