"""Carries on the runs that nobody is attending to, and ends the waits that have expired."""

import asyncio
import logging
from contextlib import suppress

from storystate.contracts.jobs import Caller
from storystate.contracts.runs import FailRun, RunSummary
from storystate.dispatch.dispatcher import Dispatcher
from storystate.dispatch.runs import continue_run
from storystate.errors import Problem
from storystate.storage.queue import due_runs
from storystate.storage.queue.due_runs import Due
from storystate.storage.redis.database import Database, Subscriber
from storystate.storage.redis.transaction import Transaction
from storystate.storage.state import runs
from storystate.storage.state.conversation import Conversation
from storystate.storage.state.runs import Runs
from storystate_workers.engine.services import Services

LOOK_SECONDS = 0.5
AT_ONCE = 200
ATTEMPTS = 3
# Too many requests, and unavailable: neither is the run's doing, so it is tried again when it next comes due.
PASSING = (429, 503)

logger = logging.getLogger(__name__)


async def run(services: Services) -> None:
    dispatcher, subscriber = Dispatcher(services.database, services.settings), Subscriber(services.database)
    tending: dict[Due, asyncio.Task[None]] = {}
    with dispatcher.receiving(subscriber):
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(subscriber.run())
            while True:
                await asyncio.sleep(LOOK_SECONDS)
                tending = {due: task for due, task in tending.items() if not task.done()}
                with suppress(Problem):
                    for due in await due_runs.claim(services.database, max(0, AT_ONCE - len(tending))):
                        if due not in tending:
                            tending[due] = tasks.create_task(_attempt(services.database, dispatcher, due))


async def _attempt(database: Database, dispatcher: Dispatcher, due: Due) -> None:
    try:
        with suppress(Problem):
            await _tend(database, dispatcher, due)
    except Exception:
        logger.exception("The run %s could not be tended", due.run)


async def _tend(database: Database, dispatcher: Dispatcher, due: Due) -> None:
    conversation = await Conversation.find_by_key(database, due.tenant, due.conversation_root)
    stored = await Runs(conversation).find(due.run) if conversation else None
    if conversation is None or stored is None or not stored.is_open:
        transaction = Transaction()
        due_runs.unschedule(transaction, due)
        await transaction.commit(database)
        return
    caller, conversation_id = conversation.caller, conversation.record.id
    if stored.has_expired:
        await dispatcher.to_conversation(caller, conversation_id, FailRun(stored.id, stored.revision, runs.EXPIRED))
    else:
        await _carry_on(dispatcher, caller, conversation_id, stored.summary())


async def _carry_on(dispatcher: Dispatcher, caller: Caller, conversation_id: str, state: RunSummary) -> None:
    failures = 0
    while state.status == "running":
        try:
            state, failures = await continue_run(dispatcher, caller, conversation_id, state), 0
        except Problem as problem:
            if problem.status in PASSING:
                raise
            if (failures := failures + 1) == ATTEMPTS:
                failure = FailRun(state.id, state.revision, f"The run could not go on. {problem.detail}")
                await dispatcher.to_conversation(caller, conversation_id, failure)
                return
