"""Faults, one after another, under the load of writers.py. A fault is a function that breaks something and mends it."""

import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from tests.harness.clients import Operator
from tests.harness.processes import wait_until
from tests.harness.provider import ScriptedProvider
from tests.harness.writers import Caller, Chatter, Poster, answer, hire

# Snapshots come often, so that workers are also killed in the middle of one.
SETTINGS = {"apis": 2, "workers": 2, "snapshot_seconds": 0.4}
# Between one writer's requests. Without it the simplest writers would take all of the service's time.
PAUSE_SECONDS = 0.05


def write_through(faults, deployment, users, seed=1):
    """Returns the writers. Before each fault and after the last, a write of every kind is acknowledged."""
    operator, chance, stop = Operator(deployment.url), random.Random(seed), threading.Event()
    author = operator.tenant()
    writers = hire(author, deployment.urls, users)
    with ScriptedProvider(answer) as provider, ThreadPoolExecutor(len(writers)) as threads:
        provider.attach(operator, author)
        writing = [threads.submit(writer.write_until, stop, PAUSE_SECONDS) for writer in writers]

        def until_advanced(groups):
            counts = [sum(writer.acknowledged for writer in group) for group in groups]
            for group, before in zip(groups, counts, strict=True):
                wait_until(partial(has_advanced, group, before), "writes to go on")

        def has_advanced(group, before):
            return any(each.result() for each in writing if each.done()) or (
                sum(writer.acknowledged for writer in group) > before
            )

        try:
            kinds = [[writer for writer in writers if type(writer) is kind] for kind in (Poster, Caller, Chatter)]
            for fault in faults:
                until_advanced(kinds)
                time.sleep(chance.uniform(0, 0.2))
                fault()
            until_advanced([[writer] for writer in writers])
        finally:
            stop.set()
        for each in writing:
            each.result()
        deployment.wait_until_ready()
        for writer in writers:
            writer.settle()
    return writers


def kills(deployment, count, seed=1):
    """SIGKILL and a restart. Each three take a worker, Redis and an API process, in any order."""
    chance, tiers = random.Random(seed), [deployment.workers, [deployment.redis_server], deployment.apis]
    for number in range(count):
        if number % 3 == 0:
            chance.shuffle(tiers)
        # In turn, so that the other of its tier has had time to start.
        tier = tiers[number % 3]
        yield partial(_restart, tier[number // 3 % len(tier)])


def _restart(process):
    process.kill()
    process.start()
