"""Notes what a job has written to the user's stores, so that its turn can list it."""

from collections.abc import AsyncGenerator
from contextlib import aclosing

from storystate import pacing
from storystate.contracts.changes import Cause, StoreChange
from storystate.storage.state import shared_changes
from storystate.storage.state.cells import Cells
from storystate.storage.state.conversation import Conversation
from storystate_workers.engine.character import Character
from storystate_workers.engine.store import agent_of


async def note(conversation: Conversation, character: Character, shared: Cells) -> None:
    async with aclosing(_newest_first(conversation, character, shared)) as changes:
        await shared_changes.add(conversation.records, conversation.turn_id, changes)


async def _newest_first(
    conversation: Conversation, character: Character, shared: Cells
) -> AsyncGenerator[StoreChange, None]:
    causes = await pacing.aside(shared.writes, shared.credited)
    changes = await pacing.aside(shared.writes, shared.caused_changes)
    async for (collection, key), change in pacing.paced(reversed(changes.items())):
        if (agent_id := agent_of(collection)) and change.before != change.after:
            store = character.store_type(agent_id)(shared, agent_id, conversation.caller.limits)
            writers = [Cause(*each) for each in causes.of(collection, key)]
            for path, before, after in reversed(await store.items_changed(collection, key, change)):
                yield StoreChange(agent_id, path, writers, before, after, is_shared=True)
