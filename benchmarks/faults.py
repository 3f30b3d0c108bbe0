"""Continuous writes while workers, API processes and Redis are killed with SIGKILL, and then a restore."""

import time

from benchmarks.measuring import Result, service
from tests.harness.faults import SETTINGS, audit, write_through_kills
from tests.harness.snapshots import command, wipe


def run(quick: bool) -> list[Result]:
    kills = 3 if quick else 12
    with service(**SETTINGS) as (deployment, author):
        writers = write_through_kills(deployment, author, kills, clients=9)
        faults = audit(writers)
        command(deployment, "snapshot")
        wipe(deployment)
        started = time.perf_counter()
        command(deployment, "restore")
        seconds = time.perf_counter() - started
        restored = audit(writers)
    acknowledged = sum(writer.acknowledged for writer in writers)
    failed = sum(writer.failed_attempts for writer in writers)
    basis = f"{acknowledged:,} acknowledged writes, {kills} kills, {failed:,} failed attempts"
    measures = {
        "lost": "Acknowledged writes lost",
        "repeated": "Writes applied twice",
        "reordered": "Conversations out of order",
        "wrongly_denied": "Writes applied after an answer of `not_applied`",
    }
    return [
        *(Result(measure, faults[name], "", at_most=0, basis=basis) for name, measure in measures.items()),
        Result(
            "Any of these after a wipe and a restore", restored.total(), "", 0, basis=f"restored in {seconds:.1f} s"
        ),
    ]
