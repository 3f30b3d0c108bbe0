"""Counting and timing what happens on every request, where an OpenTelemetry instrument would cost too much."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from storystate.contracts.ops import Series

# Every histogram's buckets, in seconds.
BOUNDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0, 60.0)
BUCKETS = (*map(str, BOUNDS), "+Inf")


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
