"""Reading what the code records through the OpenTelemetry metrics API."""

from collections.abc import Iterator

from opentelemetry import metrics
from opentelemetry.sdk import metrics as sdk
from opentelemetry.sdk.metrics.export import (
    AggregationTemporality,
    HistogramDataPoint,
    InMemoryMetricReader,
    Metric,
    NumberDataPoint,
    Sum,
)
from opentelemetry.sdk.metrics.view import ExplicitBucketHistogramAggregation

from storystate.contracts.ops import Series
from storystate.telemetry.timings import BOUNDS, Histogram

_UNIT_SUFFIXES = {"s": "_seconds", "By": "_bytes"}


class Instruments:
    def __init__(self) -> None:
        growing = (sdk.Counter, sdk.ObservableCounter, sdk.Histogram)
        self._reader = InMemoryMetricReader(
            dict.fromkeys(growing, AggregationTemporality.DELTA),
            {sdk.Histogram: ExplicitBucketHistogramAggregation(BOUNDS)},
        )
        metrics.set_meter_provider(sdk.MeterProvider([self._reader], exemplar_filter=sdk.AlwaysOffExemplarFilter()))

    def take(self) -> Iterator[tuple[Series, float]]:
        """The growth of counters and histograms since the last time. Gauges are read from Redis instead."""
        data = self._reader.get_metrics_data()
        for resource in data.resource_metrics if data else ():
            for scope in resource.scope_metrics:
                for metric in scope.metrics:
                    yield from _series_of(metric)


def _series_of(metric: Metric) -> Iterator[tuple[Series, float]]:
    suffix, description = _UNIT_SUFFIXES.get(metric.unit or "", ""), metric.description or ""
    name = metric.name.replace(".", "_").removesuffix(suffix) + suffix
    for point in metric.data.data_points:
        labels = tuple(sorted((key.replace(".", "_"), str(value)) for key, value in (point.attributes or {}).items()))
        match point:
            case HistogramDataPoint():
                yield from Histogram(list(point.bucket_counts), point.sum).growth(name, description, labels)
            case NumberDataPoint() if isinstance(metric.data, Sum) and metric.data.is_monotonic:
                yield Series(f"{name}_total", "counter", description, labels), point.value
