"""Where the time of one write goes: each process's CPU, Redis's scripts, and the disk."""

import os
import statistics
import time
from functools import partial
from pathlib import Path

import psutil
import uvloop

from benchmarks.facts import add_fact, bare_handler, with_facts, write
from benchmarks.measuring import Action, Connection, Result, ratio, service, timed
from tests.harness.clients import Author
from tests.harness.processes import Deployment

PASSES = 7


def run(quick: bool) -> list[Result]:
    with service() as (deployment, author), bare_handler(deployment) as bare_url:
        # A rewrite would reset the file's size, which tells how much a write appends.
        deployment.redis.config_set("auto-aof-rewrite-percentage", 0)
        ms = uvloop.run(take_apart(deployment, author, bare_url, calls=20 if quick else 1000))
    bare = ms.pop("Bare handler")["median"]
    results = []
    for name, parts in ms.items():
        results.append(ratio(f"{name}, many in a row, against the bare handler", parts.pop("median"), bare))
        results += [Result(f"{name}: {part}", spent, "ms") for part, spent in parts.items()]
    return results


async def take_apart(deployment: Deployment, author: Author, bare_url: str, calls: int) -> dict[str, dict[str, float]]:
    chat = with_facts(author, 10_000)
    async with Connection(author.url, author.key) as ours, Connection(bare_url) as bare:
        actions = {
            "Bare handler": partial(write, bare, "/"),
            "Overwriting a fact": partial(write, ours, f"{chat.prefix}/tool-calls"),
            "Adding a fact": partial(add_fact, ours, chat),
        }
        passes: dict[str, list[dict[str, float]]] = {name: [] for name in actions}
        for _ in range(PASSES):
            for name, action in actions.items():
                passes[name].append(await costs(deployment, action, calls))
    return {
        name: {part: statistics.median(one[part] for one in found) for part in found[0]}
        for name, found in passes.items()
    }


async def costs(deployment: Deployment, action: Action, calls: int) -> dict[str, float]:
    """Milliseconds for each call."""
    before, size = seconds_spent(deployment), deployment.redis.info()["aof_current_size"]
    times = [await timed(action) for _ in range(calls)]
    after, appended = seconds_spent(deployment), deployment.redis.info()["aof_current_size"] - size
    return {
        "median": statistics.median(times),
        **{part: (after[part] - before[part]) * 1000 / calls for part in before},
        "a synced append of the same size": synced_append(deployment.folder / "probe", appended // calls),
    }


def seconds_spent(deployment: Deployment) -> dict[str, float]:
    redis = deployment.redis
    pids = {"the API": deployment.apis[0].pid, "the worker": deployment.workers[0].pid}
    pids["Redis"] = redis.info()["process_id"]
    cpu = {name: psutil.Process(pid).cpu_times() for name, pid in pids.items()}
    return {
        **{f"CPU in {name}": times.user + times.system for name, times in cpu.items()},
        "of that, in scripts": redis.info("commandstats")["cmdstat_evalsha"]["usec"] / 1e6,
    }


def synced_append(path: Path, size: int) -> float:
    times = []
    with path.open("ab", buffering=0) as file:
        for _ in range(100):
            started = time.perf_counter()
            file.write(bytes(size))
            os.fsync(file.fileno())
            times.append((time.perf_counter() - started) * 1000)
    return statistics.median(times)
