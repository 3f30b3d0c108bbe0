"""SIGKILLs of workers, API processes and Redis, under messages, tool calls and tracked replies. Then a restore."""

import tempfile
from pathlib import Path

from benchmarks.auditing import USERS, Tally
from benchmarks.measuring import Result
from tests.harness.faults import SETTINGS, kills, write_through
from tests.harness.forking import ForkingDeployment
from tests.harness.snapshots import command, wipe
from tests.harness.writers import audit

COUNT = 1000
# Each round has a new Redis, since one that held them all would take ever longer to start.
ROUND = 100


def run(quick: bool, count: int | None = None) -> list[Result]:
    count, tally, after_restores = count or (3 if quick else COUNT), Tally(), 0
    for done in range(0, count, ROUND):
        with tempfile.TemporaryDirectory() as folder, ForkingDeployment(Path(folder), **SETTINGS) as deployment:
            now = min(ROUND, count - done)
            writers = write_through(kills(deployment, now, seed=done), deployment, USERS, seed=done)
            tally.add(writers, f"{done + now:,} of {count:,} kills")
            command(deployment, "snapshot")
            wipe(deployment)
            command(deployment, "restore")
            after_restores += len(audit(writers))
    restored = Result("Any of these after a snapshot, a wipe and a restore", after_restores, "", at_most=0)
    return [*tally.results(f"{count:,} kills"), restored]
