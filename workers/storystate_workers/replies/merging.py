"""Putting a reply's writes on top of those that were acknowledged while it was being written.

Writes are merged as changed cells, so no model is asked and no die is rolled again. Each store says how its own merge.
"""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from datetime import UTC, datetime

import msgspec

from storystate.contracts.activity import LogEntry
from storystate.storage.state import debug_log
from storystate.storage.state.agent_files import AgentFiles, owner_of_files
from storystate.storage.state.cells import Cells
from storystate.storage.state.conversation import Conversation
from storystate.storage.state.drafts import WITHHELD, Rebase
from storystate.storage.state.journal import Step, decode_changes, encode_changes
from storystate.storage.state.messages import BRANCH
from storystate.storage.state.shelves import Changes
from storystate_workers.custom.agent import STARTED
from storystate_workers.engine.scene import Scene
from storystate_workers.engine.store import agent_of

MOST_NAMED = 20

# By agent, the items in which a reply's write gave way.
Lost = dict[str, list[str]]


async def land(scene: Scene, rebase: Rebase) -> None:
    """Make a draft's writes again, in the scene of the turn that it has become."""
    conversation, lost = scene.conversation, Lost()
    for step in rebase.stranded:
        changes, left = await _changes_in(conversation, step)
        # A message belongs after the reply that it followed.
        changes.pop(BRANCH, None)
        await _merge(scene, conversation.state, changes, Lost(), winner=left)
    for step in rebase.own:
        changes, _ = await _changes_in(conversation, step)
        changes.pop(WITHHELD, None)
        await _merge(scene, conversation.state, changes, lost)
    if shared := await _shared_cells(scene):
        await _restore(scene, shared, rebase.withheld, lost)
    await _log(conversation, lost)


@asynccontextmanager
async def beneath(scene: Scene, commit: int) -> AsyncIterator[None]:
    """What is written inside is made on an earlier commit of the scene's turn, and then merged with the later ones."""
    conversation, lost = scene.conversation, Lost()
    if commit == conversation.turn.commit:
        yield
        return
    with scene.at(earlier := conversation.state_at(commit)):
        yield
    await _merge(scene, conversation.state, earlier.changes(), lost)
    await _log(conversation, lost)


@asynccontextmanager
async def withholding(scene: Scene) -> AsyncIterator[None]:
    """Keep in the draft what is written inside to the user's stores, which cannot be rewound if the reply fails."""
    state, records, shared = scene.conversation.state, scene.conversation.records, await _shared_cells(scene)
    assert shared is not None
    unchanged = shared.writes
    await _restore(scene, shared, [row.value for row in await state.scan(WITHHELD)], Lost())
    restored, started = shared.writes, set(records.changes().get(STARTED, ()))
    yield
    changes = shared.take_back(restored)
    shared.roll_back(unchanged)
    # That a load hook has had its first run holds only together with what the run wrote.
    for agent_id, change in dict(records.changes().get(STARTED, {})).items():
        await records.delete(STARTED, agent_id)
        if agent_id not in started:
            changes.setdefault(STARTED, {})[agent_id] = change
    if changes:
        state.append(WITHHELD, encode_changes(changes))


async def _shared_cells(scene: Scene) -> Cells | None:
    """Opening a store applies its default, which is no write of the reply's."""
    stores = [await scene.store_of(entry.id) for entry in scene.character.config.entries if entry.scope == "user"]
    return next((store.cells for store in stores if store.cells is not scene.conversation.state), None)


async def _restore(scene: Scene, shared: Cells, withheld: Sequence[bytes], lost: Lost) -> None:
    for changes in map(decode_changes, withheld):
        started = changes.pop(STARTED, {})
        await _merge(scene, shared, changes, Lost() if started else lost)
        for agent_id in started:
            await scene.conversation.records.put(STARTED, agent_id, b"1")


async def _changes_in(conversation: Conversation, step: Step) -> tuple[Changes, Cells]:
    left = conversation.state_at(step.number)
    return await conversation.journal.changes_in(step, left), left


async def _merge(scene: Scene, cells: Cells, changes: Changes, lost: Lost, winner: Cells | None = None) -> None:
    """Where an item differs from what the changes were made on, it stays, unless they come from the state `winner`."""
    limits, wins = scene.conversation.caller.limits, winner is not None
    stores, files = dict[str, Changes](), dict[str, Changes]()
    for collection, by_key in changes.items():
        await cells.fetch(collection, list(by_key))
        if agent_id := agent_of(collection):
            stores.setdefault(agent_id, {})[collection] = by_key
        elif (owner := owner_of_files(collection)) is None:
            for key, change in by_key.items():
                await cells.merge([(collection, key, change)], wins=wins)
        elif owner:
            files.setdefault(owner, {})[collection] = by_key
    for agent_id, changed in stores.items():
        items = await scene.character.store_type(agent_id)(cells, agent_id, limits).merge(changed, wins=wins)
        # A load hook's first run on both sides is no quarrel.
        if agent_id not in changes.get(STARTED, ()):
            lost.setdefault(agent_id, []).extend(items)
    for agent_id, changed in files.items():
        source = None if winner is None else AgentFiles(winner, agent_id, limits)
        lost.setdefault(agent_id, []).extend(await AgentFiles(cells, agent_id, limits).merge(changed, source))


async def _log(conversation: Conversation, lost: Lost) -> None:
    """Whether or not the agent has debug on: nothing else shows that a write was left out."""
    if entries := [_conflict(agent_id, items, conversation.turn_id) for agent_id, items in lost.items() if items]:
        await debug_log.write(conversation.records, entries)


def _conflict(agent_id: str, items: list[str], turn: str) -> LogEntry:
    named = [item[:200] for item in sorted(set(items))[:MOST_NAMED]]
    listed = ", ".join(msgspec.json.encode(item).decode() for item in named)
    result = f"The reply's change to {listed} was left out: an acknowledged write changed the same meanwhile, and wins."
    return LogEntry(datetime.now(UTC), agent_id, "model", "conflict", "merge", {"items": named}, result, 0, False, turn)
