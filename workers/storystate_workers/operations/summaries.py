from datetime import UTC, datetime

from msgspec.structs import replace

from storystate.contracts.activity import LogEntry
from storystate.contracts.jobs import Answer
from storystate.contracts.summary import AdvanceSummary, Chapter, Setback
from storystate.storage.state import debug_log, summaries
from storystate.storage.state.chapters import Chapters, of_messages
from storystate.storage.state.conversation import Conversation
from storystate.storage.state.messages import Messages
from storystate_workers.engine.outline_store import save_outline
from storystate_workers.summaries.planning import plan, summary_of
from storystate_workers.work import Work, handles

LONGEST_WAIT_SECONDS = 600
# About two hours of them. The story's next message brings another attempt in any case.
MOST_SETBACKS = 20


@handles(AdvanceSummary)
async def advance(work: Work, request: AdvanceSummary) -> Answer:
    """Answers whether another chapter is due at once."""
    conversation = await work.conversation()
    # By name, so that the write does not pass for a client's, which a reply in flight would take along.
    await conversation.visit(conversation.record.head)
    agent = summary_of(await work.character(conversation))
    if agent is None:
        summaries.strike_off(conversation, work.transaction)
        return Answer.of(False)
    order = await summaries.read_order(conversation.records)
    if request.chapter and await _is_current(conversation, request.chapter):
        await Chapters(conversation.records).add(request.chapter)
        order = replace(order, setbacks=0)
    wait: float | None = 0
    if setback := request.setback:
        if not order.setbacks or agent.debug:
            now, turn = datetime.now(UTC), conversation.turn_id
            entry = LogEntry(now, agent.id, "model", "summary", "chapter", None, setback.cause, 0, False, turn)
            await debug_log.write(conversation.records, [entry])
        wait, order = (
            wait_after(setback, order.setbacks),
            replace(order, setbacks=min(MOST_SETBACKS, order.setbacks + 1)),
        )
    await summaries.write_order(conversation.records, order)
    planned = await plan(conversation, agent.options)
    await save_outline(conversation, planned.outline, agent.id)
    if planned.needs_model and wait is not None:
        summaries.schedule(conversation, work.transaction, wait)
    else:
        summaries.strike_off(conversation, work.transaction)
    return Answer.of(planned.needs_model and wait == 0)


def wait_after(setback: Setback, earlier: int) -> float | None:
    """In seconds. None is until the story goes on."""
    if setback.is_lasting or (earlier >= MOST_SETBACKS and not setback.is_quota):
        return None
    return min(LONGEST_WAIT_SECONDS, max(setback.retry_after, 2.0**earlier))


async def _is_current(conversation: Conversation, chapter: Chapter) -> bool:
    """Whether what it was made from is as it was when the model was asked."""
    if ids := chapter.messages:
        return of_messages(ids, await Messages(conversation).get_many(ids)).key == chapter.key
    return len(await Chapters(conversation.records).get_many(chapter.chapters)) == len(chapter.chapters)
