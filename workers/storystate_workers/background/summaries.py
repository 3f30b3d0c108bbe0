"""Asking the model for a conversation's chapters, one at a time. That holds no lane, and a short job keeps each."""

import asyncio
import logging
import time

from storystate.contracts.summary import AdvanceSummary, Setback
from storystate.errors import Problem, Unavailable
from storystate.loops import PASSING
from storystate.models.failures import ModelProblem, Refusal
from storystate.storage.queue import agenda
from storystate.storage.redis.transaction import Stale
from storystate.storage.state.conversation import Conversation
from storystate.storage.state.turns import PENDING, TRACKING
from storystate_workers.background.tending import Errand, strike_off, tend
from storystate_workers.engine.services import Services
from storystate_workers.summaries.asking import OverShare, write
from storystate_workers.summaries.planning import plan, summary_of
from storystate_workers.work import character_of

AT_ONCE, AT_ONCE_FOR_A_TENANT = 256, 4
# How long an errand goes on before it leaves its place to another.
TURN_SECONDS = 5
# Between one conversation's chapters, which bounds the rate at which a long import catches up.
PAUSE_SECONDS = 0.05
# How long a conversation's replies may keep its summary waiting, and how often it looks.
GIVING_WAY_SECONDS, LOOK_SECONDS = 30, 0.1
SUBMISSIONS = 5
# Only the operator or the author can mend these.
LASTING = ("provider_not_configured", "model_missing", "model_not_allowed")

logger = logging.getLogger(__name__)


async def run(services: Services) -> None:
    await tend(services, agenda.SUMMARIES, _take_a_turn, AT_ONCE, AT_ONCE_FOR_A_TENANT)


async def _take_a_turn(errand: Errand) -> None:
    deadline = time.monotonic() + TURN_SECONDS
    while conversation := await _between_replies(errand):
        if not await _submit(errand, await _ask(errand.services, conversation)) or time.monotonic() > deadline:
            break
        await asyncio.sleep(PAUSE_SECONDS)


async def _between_replies(errand: Errand) -> Conversation | None:
    """A provider may serve one request at a time, so a reply or a pass that is under way goes first."""
    deadline = time.monotonic() + GIVING_WAY_SECONDS
    while conversation := await errand.read_again():
        if time.monotonic() > deadline or not await conversation.turns.indexed([PENDING, TRACKING], 1):
            break
        await asyncio.sleep(LOOK_SECONDS)
    return conversation


async def _ask(services: Services, conversation: Conversation) -> AdvanceSummary:
    try:
        await conversation.visit()
        character = await character_of(services, conversation)
        agent = summary_of(character)
        if agent is None or not (planned := await plan(conversation, agent.options)).needs_model:
            return AdvanceSummary()
        return AdvanceSummary(await write(services, conversation, character, agent.options, planned))
    except Stale:
        return AdvanceSummary()
    except Unavailable:
        raise
    except OverShare as failure:
        setback = Setback(str(failure), is_quota=True)
    except ModelProblem as problem:
        is_quota = problem.status == 429 and not isinstance(problem, Refusal)
        setback = Setback(problem.detail, problem.code in LASTING, is_quota, problem.retry_after or 0)
    except Exception:
        logger.exception("A chapter of a summary failed")
        setback = Setback("The chapter failed. The operator's log has the cause.")
    return AdvanceSummary(setback=setback)


async def _submit(errand: Errand, operation: AdvanceSummary) -> bool:
    """Whether another chapter is due. If the queue stays away, the item stays too, and the chapter begins again."""
    for attempt in range(SUBMISSIONS):
        try:
            return (await errand.submit(operation)).decode(bool)
        except Problem as problem:
            if problem.status not in (*PASSING, 504):
                # Such as a conversation that is full. Asking again would only spend tokens.
                await strike_off(errand.services, agenda.SUMMARIES, errand.item)
                break
            await asyncio.sleep(2**attempt)
    return False
