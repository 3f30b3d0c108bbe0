"""What a branch's summary needs next, and putting that on the agenda."""

from typing import NamedTuple

from msgspec.structs import replace

from storystate.storage.state import summaries
from storystate.storage.state.chapters import Chapters, of_chapters
from storystate.storage.state.conversation import Conversation
from storystate.storage.state.outlines import Outline
from storystate_workers.agents.summary import Summary
from storystate_workers.agents.summary.rules import Options, next_chapter, runs_to_condense
from storystate_workers.engine.character import Character
from storystate_workers.work import Work


class Plan(NamedTuple):
    outline: Outline
    # What the model is to be asked for, if anything: a chapter of these messages, or one of this run of the outline.
    messages: list[str]
    run: range = range(0)

    @property
    def needs_model(self) -> bool:
        return bool(self.messages or self.run)


def summary_of(character: Character) -> Summary | None:
    return next((agent for agent in character.agents if isinstance(agent, Summary)), None)


async def plan(conversation: Conversation, options: Options) -> Plan:
    """For the turn that the conversation is at. Its outline gets all that needs no model."""
    outline = await Outline.open(conversation, look_ahead=2 * options.every + 1)
    messages = next_chapter(outline.untold, options.every, is_gap=outline.has_gap)
    # Condensing comes before a new chapter, so that the outline stays short while it catches up with a long story.
    while not outline.has_gap and (runs := runs_to_condense(outline.placed, options)):
        keys = {of_chapters([outline.placed[at].chapter for at in run]).key: run for run in runs}
        made = await Chapters(conversation.records).get_many([*keys])
        if not made:
            return Plan(outline, [], runs[0])
        key, chapter = next(iter(made.items()))
        outline.condense(keys[key], chapter)
    return Plan(outline, messages)


async def after_reply(work: Work, conversation: Conversation, model: str | None, context_tokens: int | None) -> None:
    if model and summary_of(await work.character(conversation)):
        order = await summaries.read_order(conversation.records)
        await summaries.write_order(conversation.records, replace(order, model=model, context_tokens=context_tokens))
    await if_behind(work, conversation)


async def if_behind(work: Work, conversation: Conversation) -> None:
    """Have the background see to the summary, if the turn that the conversation is at needs it."""
    if agent := summary_of(await work.character(conversation)):
        planned = await plan(conversation, agent.options)
        if planned.needs_model or not planned.outline.is_saved:
            summaries.schedule(conversation, work.transaction)


async def in_any_case(work: Work, conversation: Conversation) -> None:
    """For a job whose branch cannot be read until it has committed."""
    if summary_of(await work.character(conversation)):
        summaries.schedule(conversation, work.transaction)
