"""Asking the model for each tracking pass. That holds no lane, and a short job then makes the calls."""

import asyncio
import logging
import time

from storystate.contracts.tracking import EndPass
from storystate.errors import Problem, Unavailable
from storystate.fairness.time_slices import in_slices
from storystate.storage.queue import agenda
from storystate.storage.redis.transaction import Stale, until_fresh
from storystate.storage.state import passes
from storystate.storage.state.passes import Pass
from storystate_workers.background.tending import Errand, strike_off, tend
from storystate_workers.engine.agent import ms_since
from storystate_workers.engine.services import Services
from storystate_workers.tracking.applying import Unusable
from storystate_workers.tracking.asking import ask

AT_ONCE = 256
# How often a pass looks whether it is still wanted, and how long it waits before it submits its job again.
LOOK_SECONDS = 1
SUBMISSIONS = 3

logger = logging.getLogger(__name__)


async def run(services: Services) -> None:
    await tend(services, agenda.PASSES, _track, AT_ONCE)


async def _track(errand: Errand) -> None:
    found = await passes.find_pending(errand.conversation, errand.item.name)
    if found is None:
        await strike_off(errand.services, agenda.PASSES, errand.item)
        return
    asking = asyncio.create_task(in_slices(errand.item.tenant, _ask(errand, *found)))
    try:
        while not (await asyncio.wait([asking], timeout=LOOK_SECONDS))[0]:
            if not await _is_wanted(errand):
                return
    finally:
        asking.cancel()
    await _submit(errand, asking.result())


@until_fresh
async def _is_wanted(errand: Errand) -> bool:
    conversation = await errand.read_again()
    return conversation is not None and await passes.find_pending(conversation, errand.item.name) is not None


async def _ask(errand: Errand, turn_id: str, pending: Pass) -> EndPass:
    ending, started = EndPass(turn_id, pending.id), time.perf_counter()
    try:
        await errand.conversation.visit(turn_id)
        ending.answer = await ask(errand.services, errand.conversation, pending)
    except (Stale, Unavailable):
        raise
    except (Unusable, Problem) as failure:
        ending.failure = str(failure)
    except Exception:
        logger.exception("A tracking pass failed")
        ending.failure = "The pass failed. The operator's log has the cause."
    ending.ms = ms_since(started)
    return ending


async def _submit(errand: Errand, ending: EndPass) -> None:
    """If even the failure cannot be recorded, the item stays, and the pass begins again."""
    submissions = 0
    while submissions < SUBMISSIONS:
        try:
            (await errand.submit(ending)).checked()
            return
        except Problem as problem:
            cause = problem.detail
            if problem.status < 500 and problem.status != 429:
                break
            # An outage, such as a failover, is no fault of the pass.
            submissions += problem.status != 503
            await asyncio.sleep(LOOK_SECONDS)
    await errand.submit(EndPass(ending.turn, ending.pass_id, ending.answer, cause, ending.ms))
