"""Archiving and waking in the test's own process, where either can be held up or ended between any two steps."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import wraps
from unittest.mock import patch

from storystate.storage import keys
from storystate.storage.archive import archiving, idle, waking
from storystate.storage.redis.transaction import Transaction
from storystate.storage.snapshots import changes
from storystate.storage.snapshots.saving import Snapshots
from storystate.storage.state import stubs
from tests.harness.inside import caller_of
from tests.harness.processes import PATIENCE
from tests.harness.snapshots import save, with_snapshots
from tests.harness.stored import root_of

STEPS = (
    (Transaction, "commit"),
    (changes, "take"),
    (changes, "mark_saved"),
    (Snapshots, "_in_thread"),
    (Snapshots, "read"),
)


class Killed(BaseException):
    """Not an `Exception`, so that nothing is tidied up after it."""


def is_archived(deployment, author, chat):
    return deployment.redis.hexists(root_of(deployment, author, chat), stubs.FIELD)


def count_archived(deployment):
    return int(deployment.redis.get(keys.ARCHIVED) or 0)


def archive_all(deployment):
    """Every conversation, however lately it was used. Returns how many left Redis."""
    save(deployment)
    return archive_saved(deployment)


def archive_saved(deployment, patience=PATIENCE):
    """The same, once a round of snapshots has paired the store with Redis."""

    async def work(snapshots, database):
        found = [await idle.claim(database, root, -60, 0) for root in (await idle.due(database, -60)).take(10_000)]
        return sum([await archiving.archive(database, snapshots, each, patience) for each in found if each])

    return with_snapshots(deployment, work)


def wake(deployment, author, chat):
    async def work(snapshots, database):
        return await waking.wake(database, snapshots, await caller_of(database, author), chat.id)

    return with_snapshots(deployment, work)


@contextmanager
def interrupted(step, action):
    """Calls `action` before this thread's step of that number. Gives a list, which is empty if there were fewer."""
    taken, done = [], []

    def counting(function):
        @wraps(function)
        async def counted(*arguments, **options):
            # The kernel would close a killed process's lock.
            is_unlocking = getattr(arguments[-1], "__name__", "") == "close"
            if threading.current_thread() is threading.main_thread() and not is_unlocking:
                taken.append(function)
                if len(taken) == step + 1:
                    done.append(function.__name__)
                    with ThreadPoolExecutor() as threads:
                        threads.submit(action).result()
            return await function(*arguments, **options)

        return counted

    with ExitStack() as patches:
        for holder, name in STEPS:
            patches.enter_context(patch.object(holder, name, counting(getattr(holder, name))))
        yield done
