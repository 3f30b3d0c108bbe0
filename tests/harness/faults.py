"""Faults, one after another, under the load of writers.py. A fault is a function that breaks something and mends it."""

import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial

from redis.crc import key_slot

from storystate.storage.redis.cluster import TAGS
from storystate.storage.redis.lines import REPLICATION_MS
from tests.harness.clients import Operator
from tests.harness.processes import wait_until
from tests.harness.provider import ScriptedProvider
from tests.harness.writers import Caller, Chatter, Poster, answer, hire

# Snapshots come often, so that workers are also killed in the middle of one.
# A reply never gives up on the pass before it, so one that fails has met a fault, and not just a slow machine.
SETTINGS = {"apis": 2, "workers": 2, "snapshot_seconds": 0.4, "tracking_seconds": 3600}
# Between one writer's requests. Without it the simplest writers would take all of the service's time.
PAUSE_SECONDS = 0.05
# Long enough for a write to go unconfirmed, and for its retry to arrive.
CUT_OFF_SECONDS = 1.5 * REPLICATION_MS / 1000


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


def failovers(servers, count, seed=1):
    """Of a `RedisCluster` or of `Sentinels`. Each four take two that are planned and two by SIGKILL, in any order."""
    chance, ways = random.Random(seed), [servers.fail_over, servers.kill, servers.fail_over]
    ways.append(partial(cut_off_and_kill, servers))
    for number in range(count):
        if number % len(ways) == 0:
            chance.shuffle(ways)
        yield partial(ways[number % len(ways)], chance.choice(servers.primaries))


def cut_off_and_kill(servers, primary):
    """On loopback a replica is hardly ever behind. This primary dies with writes that no replica has."""
    with cut_off(primary, servers.replicas_of(primary)):
        time.sleep(CUT_OFF_SECONDS)
        primary.kill()
    servers.kill(primary)


@contextmanager
def cut_off(primary, replicas):
    """With a password that its primary does not want, a replica cannot connect again."""
    for replica in replicas:
        replica.ask("CONFIG", "SET", "masterauth", "cut-off")
    primary.ask("CLIENT", "KILL", "TYPE", "replica")
    try:
        yield
    finally:
        for replica in replicas:
            replica.ask("CONFIG", "SET", "masterauth", "")


def resharding(cluster, count, seed=1, move=None):
    """Moves partitions to other primaries. Those with the most keys go, since writers are using them."""
    chance, slots = random.Random(seed), [key_slot(b"%d" % tag) for tag in TAGS]
    slots.sort(key=lambda slot: -cluster.primary_of(slot).ask("CLUSTER", "COUNTKEYSINSLOT", slot))
    for slot in slots[:count]:
        target = chance.choice([node for node in cluster.primaries if node is not cluster.primary_of(slot)])
        yield partial(move or cluster.move, slot, target)


def _restart(process):
    process.kill()
    process.start()
