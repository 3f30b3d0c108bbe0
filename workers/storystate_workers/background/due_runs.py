"""Carries on the runs that nobody is attending to, and ends the waits that have expired."""

from storystate.contracts.runs import FailRun, RunSummary
from storystate.dispatch.runs import continue_run
from storystate.errors import Problem
from storystate.loops import PASSING
from storystate.storage.queue import agenda
from storystate.storage.state.runs import EXPIRED, Runs
from storystate_workers.background.tending import Errand, strike_off, tend
from storystate_workers.engine.services import Services

AT_ONCE = 200
ATTEMPTS = 3


async def run(services: Services) -> None:
    await tend(services, agenda.RUNS, _look_at, AT_ONCE)


async def _look_at(errand: Errand) -> None:
    stored = await Runs(errand.conversation).find(errand.item.name)
    if stored is None or not stored.is_open:
        await strike_off(errand.services, agenda.RUNS, errand.item)
    elif stored.has_expired:
        await errand.submit(FailRun(stored.id, stored.revision, EXPIRED))
    else:
        await _carry_on(errand, stored.summary())


async def _carry_on(errand: Errand, state: RunSummary) -> None:
    caller, conversation_id, failures = errand.conversation.caller, errand.conversation.record.id, 0
    while state.status == "running":
        try:
            state, failures = await continue_run(errand.dispatcher, caller, conversation_id, state), 0
        except Problem as problem:
            if problem.status in PASSING:
                # It is not the run's doing, so the run is tried again when it next comes due.
                raise
            if (failures := failures + 1) == ATTEMPTS:
                await errand.submit(FailRun(state.id, state.revision, f"The run could not go on. {problem.detail}"))
                return
