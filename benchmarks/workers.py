"""What a second worker costs a call. A worker remembers the conversations that it has served."""

import uvloop

from benchmarks.facts import median_writes, with_facts
from benchmarks.measuring import Result, ratio, service
from storystate.storage import keys
from tests.harness.processes import wait_until


def run(quick: bool) -> list[Result]:
    with service() as (_, one), service(workers=2) as (deployment, two):
        wait_until(lambda: deployment.redis.zcard(keys.WORKERS) == 2, "the second worker")
        ms = uvloop.run(median_writes({"one": with_facts(one, 100), "two": with_facts(two, 100)}, 5 if quick else 150))
    return [ratio("A built-in call with two workers, against one", ms["two"], ms["one"], at_most=1.15)]
