from collections import defaultdict
from collections.abc import Iterable, Mapping
from itertools import accumulate

from prometheus_client import CollectorRegistry, Metric, generate_latest
from prometheus_client.registry import Collector

from storystate.contracts.ops import Series
from storystate.telemetry.timings import BUCKETS

MEDIA_TYPE = "text/plain; version=0.0.4"


def exposition(values: Mapping[Series, float]) -> bytes:
    registry = CollectorRegistry()
    registry.register(_Values(values))
    return generate_latest(registry)


class _Values(Collector):
    def __init__(self, values: Mapping[Series, float]) -> None:
        self._values = values

    def collect(self) -> Iterable[Metric]:
        families: dict[str, Metric] = {}
        # Summed by name, because two releases may describe one metric in different words.
        parts = defaultdict[tuple[str, tuple[tuple[str, str], ...]], dict[str, float]](lambda: defaultdict(float))
        for series, value in self._values.items():
            families[series.name] = Metric(series.name.removesuffix("_total"), series.description, series.kind)
            parts[series.name, series.labels][series.part] += value
        for (name, labels), values in sorted(parts.items()):
            if families[name].type == "histogram":
                _add_histogram(families[name], dict(labels), values)
            else:
                families[name].add_sample(name, dict(labels), values[""])
        return [families[name] for name in sorted(families)]


def _add_histogram(family: Metric, labels: dict[str, str], values: dict[str, float]) -> None:
    up_to = list(accumulate(values[bucket] for bucket in BUCKETS))
    for bucket, count in zip(BUCKETS, up_to, strict=True):
        family.add_sample(f"{family.name}_bucket", labels | {"le": bucket}, count)
    family.add_sample(f"{family.name}_count", labels, up_to[-1])
    family.add_sample(f"{family.name}_sum", labels, values["sum"])
