from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import count
from operator import attrgetter
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from storystate_workers.engine import ids
from storystate_workers.engine.agent import Context, Example, Tool
from storystate_workers.engine.budget import MOST_LISTED, Block, bullet, listing
from storystate_workers.engine.builtin import MOST_CHOICES, BuiltIn, command, restricted, tool, tracked, trimmed
from storystate_workers.engine.failures import AgentError
from storystate_workers.engine.paging import Offset, page
from storystate_workers.engine.parts import Item, Table, Title
from storystate_workers.engine.store import TypedStore

RECENT_ENDINGS = 5

Ending = Literal["completed", "failed"]
QuestId = Annotated[Title, Meta(description="The quest's id, as listed under Quests.")]

_title = attrgetter("title")


class Quest(Struct, forbid_unknown_fields=True):
    title: Title
    description: str = ""


class EndedQuest(Quest, kw_only=True):
    status: Ending


class Quests(TypedStore):
    active = Table[Quest](Quest)
    history = Table[EndedQuest](EndedQuest)
    items_move = True

    async def replace(self, document: bytes) -> None:
        await super().replace(document)
        await ids.check_apart(self.active, self.history)

    async def view(self) -> dict[str, Any]:
        ended = Counter(quest.value.status for quest in await self.history.items())
        return {"active": await self.active.count(), "completed": ended["completed"], "failed": ended["failed"]}

    async def lines(self, most: int) -> list[str]:
        """The active quests from the oldest, and then the history from the latest."""
        active = list(map(_active_line, await self.active.items(most)))
        return [*active, *map(_ended_line, await self.history.items(most - len(active), reverse=True))]

    async def free_id(self, title: str) -> str:
        """A quest that is taken on again gets a number, so that its earlier ending stays in the history."""
        quest_id = plain = ids.id_from(title)
        numbers = count(2)
        while (active := await self.active.get(quest_id)) or await self.history.get(quest_id):
            if active and ids.id_from(active.title) == plain:
                raise AgentError(f"This quest is active already, with the id {quest_id}. Do not add it again.")
            quest_id = f"{plain}_{next(numbers)}"
        return quest_id

    async def end(self, text: str, status: Ending) -> str:
        is_active = await ids.candidates(self.active, text, _title)
        if not is_active and (ended := await ids.candidates(self.history, text, _title)):
            raise AgentError(f"The quest {ended[-1].key} has ended already, as {ended[-1].value.status}.")
        quest_id, quest, _ = await ids.resolve(self.active, text, _title, "active quest")
        await self.active.delete(quest_id)
        await self.history.put(quest_id, EndedQuest(quest.title, quest.description, status=status))
        return f"Quest {status}: {quest.title} ({quest_id})."


class QuestLog(BuiltIn):
    """Story goals that end in success or failure, and the history of those that have ended."""

    name = "studio.quest-log"
    store_type = Quests
    guidance = (
        "The goals in play are listed under Quests. When the player takes on a task, call add_quest and say what "
        "would finish it. Call complete_quest the moment that happens, or fail_quest once it no longer can. Bring "
        "neglected quests back into the story now and then."
    )
    examples = (
        Example(
            "Very well, I will fetch the moonflower for you.",
            'The herbalist beams. "It grows on the cliffs."',
            "The player agreed to fetch the moonflower. Changes: new quest.",
            [("add_quest", {"title": "Fetch the moonflower", "description": "For the herbalist."})],
            "## Quests\n- [active] Rescue the miller (rescue_the_miller)",
        ),
        Example(
            "I cut the miller's ropes.",
            'He stumbles out. "Free at last!"',
            "The player achieved the quest Rescue the miller. Changes: quest completed.",
            [("complete_quest", {"id": "rescue_the_miller"})],
            "## Quests\n- [active] Rescue the miller (rescue_the_miller)",
        ),
        Example(
            "I look for the wagons.",
            "Only ashes remain. The raiders burned them all.",
            "The quest Guard the caravan is now impossible. Changes: quest failed.",
            [("fail_quest", {"id": "guard_the_caravan"})],
            "## Quests\n- [active] Guard the caravan (guard_the_caravan)",
        ),
    )

    async def load(self, context: Context[Quests], budget: int) -> Block | None:
        store, fetch = context.store, "Read them with list_quests."
        block = await store.active.block("## Quests", _active_line, budget, fetch) or Block("## Quests", fetch=fetch)
        # Endings come first, so that they are the first to be left out.
        lines = [*map(_ended_line, reversed(await store.history.items(RECENT_ENDINGS, reverse=True))), *block.items]
        return replace(block, items=lines) if lines else None

    async def callable_in_pass(self, context: Context[Quests]) -> Sequence[Tool]:
        adding, *ending = self.tracked
        active = [quest.key for quest in await context.store.active.items(MOST_CHOICES, reverse=True)]
        return [adding, *(restricted(each, "id", active) for each in ending if active)]

    @tracked("The player accepts a new task.")
    @tool
    async def add_quest(
        self,
        context: Context[Quests],
        title: Annotated[Title, Meta(description="A short name for the goal.")],
        description: Annotated[str, Meta(description="Who wants it, and what exactly would complete it.")],
    ) -> str:
        """Record a goal that the player has accepted. Not for rumours, or for offers that are still open."""
        title = trimmed(title, "title")
        quest_id = await context.store.free_id(title)
        await context.store.active.put(quest_id, Quest(title, description))
        return f"Added the quest {title}, with the id {quest_id}."

    @tracked("An active quest is achieved.")
    @tool
    async def complete_quest(self, context: Context[Quests], id: QuestId) -> str:  # noqa: A002
        """End a quest whose goal has been achieved."""
        return await context.store.end(id, "completed")

    @tracked("An active quest is given up or becomes impossible.")
    @tool
    async def fail_quest(self, context: Context[Quests], id: QuestId) -> str:  # noqa: A002
        """End a quest that was abandoned or has become impossible. A setback is not a failure."""
        return await context.store.end(id, "failed")

    @tool
    async def list_quests(self, context: Context[Quests], offset: Offset = 0) -> str:
        """Read the quests that your context leaves out: the active ones, oldest first, and then those that ended."""
        lines = await context.store.lines(offset + MOST_LISTED)
        return page(lines, offset, await context.store.count(), context.limits.tool_result_chars) or "No quests."

    @command("quests")
    async def quests(self, context: Context[Quests], text: str) -> str:
        lines = await context.store.lines(MOST_LISTED)
        return listing(lines, context.limits.tool_result_chars, total=await context.store.count()) or "No quests."


def _active_line(quest: Item[Quest]) -> str:
    description = quest.value.description and f": {quest.value.description}"
    return bullet(f"[active] {quest.value.title} ({quest.key}){description}")


def _ended_line(quest: Item[EndedQuest]) -> str:
    return bullet(f"[{quest.value.status}] {quest.value.title}")
