"""Reads a turn's own commits back as changes to the items of its stores, and adds those of the user's stores."""

from collections.abc import AsyncGenerator
from contextlib import aclosing

from storystate import exact_json, pacing
from storystate.contracts.changes import Cause, ListChanges, StoreChange, TurnChanges
from storystate.contracts.jobs import Answer
from storystate.storage.state import shared_changes
from storystate.storage.state.conversation import Conversation
from storystate.storage.state.shelves import Change
from storystate_workers.engine.character import Character
from storystate_workers.engine.store import agent_of
from storystate_workers.work import Work, handles

MOST_CHANGES = 200
MOST_BYTES = 1024 * 1024


@handles(ListChanges)
async def list_changes(work: Work, request: ListChanges) -> Answer:
    conversation = await work.conversation_at(request.turn)
    shared = await shared_changes.read(conversation.records, request.turn)
    listed, size = TurnChanges(request.turn, shared.newest_first[::-1], shared.has_earlier), 0
    async with aclosing(_newest_first(conversation, await work.character(conversation))) as changes:
        async for change in changes:
            if len(listed.changes) >= MOST_CHANGES or size > MOST_BYTES:
                listed.has_earlier = True
                break
            listed.changes.insert(0, change)
            size += len(exact_json.encode(change))
    return Answer.of(listed)


async def _newest_first(conversation: Conversation, character: Character) -> AsyncGenerator[StoreChange, None]:
    journal, turn, state = conversation.journal, conversation.turn, conversation.state
    steps = await journal.steps(turn.commit, turn.base)
    spliced = {(name, key) for step in steps for name, by_key in step.commit.spliced.items() for key in by_key}
    async for step in pacing.paced(steps):
        changes = await journal.changes_in(step, state)
        for collection in filter(agent_of, reversed(changes)):
            agent_id = agent_of(collection)
            store = character.store_type(agent_id)(state, agent_id, conversation.caller.limits)
            async for key, change in pacing.paced(reversed(changes[collection].items())):
                causes = [Cause(*each) for each in step.commit.causes.of(collection, key)]
                for path, before, after in reversed(await store.items_changed(collection, key, change)):
                    yield StoreChange(agent_id, path, causes, before, after)
        # An earlier difference applies to the value that its own commit left.
        undone = [
            (name, key, Change(*changes[name][key][::-1])) for name, key in spliced if key in changes.get(name, ())
        ]
        await state.merge(undone, wins=True)
