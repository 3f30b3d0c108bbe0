"""Failovers behind Sentinel and in a cluster, and a resharding, under messages, tool calls and tracked replies."""

import tempfile
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from benchmarks.auditing import USERS, Tally
from benchmarks.measuring import Result
from storystate.storage.redis.cluster import TAGS
from tests.harness.cluster import RedisCluster
from tests.harness.faults import SETTINGS, failovers, resharding, write_through
from tests.harness.forking import ForkingDeployment
from tests.harness.sentinel import Sentinels

COUNT = 20


def run(quick: bool, count: int | None = None) -> list[Result]:
    count, moves = count or (1 if quick else COUNT), 2 if quick else len(TAGS)
    return [
        *_under("Sentinel", Sentinels, failovers, count, "failovers"),
        *_under("Cluster", RedisCluster, failovers, count, "failovers"),
        *_under("Resharding", RedisCluster, resharding, moves, "partitions moved"),
    ]


def _under(
    name: str, start: Callable[[Path], Any], faults: Callable[[Any, int], Any], count: int, unit: str
) -> Iterator[Result]:
    tally = Tally()
    with (
        tempfile.TemporaryDirectory() as folder,
        start(Path(folder)) as servers,
        ForkingDeployment(Path(folder), servers.url, redis_replicas=1, **SETTINGS) as deployment,
    ):
        tally.add(write_through(faults(servers, count), deployment, USERS), f"{name}, {count} {unit}")
    for result in tally.results(f"{count} {unit}"):
        yield replace(result, measure=f"{name}: {result.measure[0].lower()}{result.measure[1:]}")
