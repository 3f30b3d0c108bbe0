"""Putting a reply's writes on top of those that were acknowledged while it was being written.

Writes are merged as changed cells, so no model is asked and no die is rolled again. Each store says how its own merge.
"""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from datetime import UTC, datetime

import msgspec

from storystate.contracts.activity import LogEntry
from storystate.storage.state import debug_log, drafts
from storystate.storage.state.agent_files import AgentFiles, owner_of_files
from storystate.storage.state.causes import UNKNOWN, Causes, decode_causes
from storystate.storage.state.cells import Cells, Row
from storystate.storage.state.chapters import OUTLINE
from storystate.storage.state.conversation import Conversation
from storystate.storage.state.drafts import WITHHELD, Rebase
from storystate.storage.state.journal import Step, decode_changes, encode_changes
from storystate.storage.state.messages import BRANCH
from storystate.storage.state.shelves import Cell, Change, Changes
from storystate_workers.custom.agent import STARTED
from storystate_workers.engine.defaults import GIVEN
from storystate_workers.engine.failures import AgentError
from storystate_workers.engine.scene import Scene
from storystate_workers.engine.store import agent_of

# Among withheld changes: who made them.
CAUSES = "/causes"
MOST_NAMED = 20
GAVE_WAY = (
    "The reply's change to {} was left out: an acknowledged write changed the same meanwhile, or left no room "
    "for it, and wins."
)
STAYED = "The acknowledged change to {} stays on the turn where it was made: this reply's branch has no such item."

# By agent, the items in which a write was left out.
Lost = dict[str, list[str]]


async def land(scene: Scene, rebase: Rebase, *, hands_over: bool) -> None:
    """Make a draft's writes again, in the scene of the turn that it has become."""
    conversation, lost = scene.conversation, Lost()
    for turn_id, steps in rebase.lacking.items():
        with scene.at(state := conversation.state_at((await conversation.turns.get(turn_id)).commit)):
            await _carry(scene, steps)
        await conversation.write_beside(turn_id, state, [step.number for step in steps])
    await _log(conversation, await _carry(scene, rebase.stranded), STAYED)
    await _hold(conversation, rebase.base, [*rebase.inherited, *rebase.stranded])
    for step in rebase.own:
        changes = await conversation.journal.changes_in(step, conversation.state_at(step.number))
        changes.pop(WITHHELD, None)
        # Getting a new version's defaults on both sides is no quarrel.
        with conversation.state.crediting(step.commit.causes):
            await _merge(scene, conversation.state, changes, Lost() if GIVEN in changes else lost)
    if hands_over:
        await drafts.hand_on(conversation, rebase.withheld)
    else:
        if shared := await _shared_cells(scene):
            await _restore(scene, shared, rebase.withheld, lost)
        await drafts.settle(conversation, rebase.withheld)
    await _log(conversation, lost, GAVE_WAY)


@asynccontextmanager
async def beneath(scene: Scene, commit: int) -> AsyncIterator[None]:
    """What is written inside is made on an earlier commit of the scene's turn, and then merged with the later ones."""
    conversation, lost = scene.conversation, Lost()
    if commit == conversation.turn.commit:
        yield
        return
    with scene.at(earlier := conversation.state_at(commit)):
        yield
    await _hold(conversation, commit, await conversation.journal.steps(commit, conversation.turn.commit))
    with conversation.state.crediting(earlier.credited()):
        await _merge(scene, conversation.state, earlier.changes(), lost)
    await _log(conversation, lost, GAVE_WAY)


@asynccontextmanager
async def withholding(scene: Scene) -> AsyncIterator[None]:
    """Keep in the draft what is written inside to the user's stores, which cannot be rewound if the reply fails."""
    state, records, shared = scene.conversation.state, scene.conversation.records, await _shared_cells(scene)
    assert shared is not None
    unchanged = shared.writes
    await _restore(scene, shared, await state.scan(WITHHELD), Lost())
    restored, started = shared.writes, set(records.changes().get(STARTED, ()))
    yield
    causes, changes = shared.credited(restored), shared.take_back(restored)
    shared.roll_back(unchanged)
    # That a load hook has had its first run holds only together with what the run wrote.
    for agent_id, change in dict(records.changes().get(STARTED, {})).items():
        await records.delete(STARTED, agent_id)
        if agent_id not in started:
            changes.setdefault(STARTED, {})[agent_id] = change
    if changes:
        changes[CAUSES] = {"": Change(None, Cell(0, msgspec.json.encode(causes)))}
        state.append(WITHHELD, encode_changes(changes))


async def _shared_cells(scene: Scene) -> Cells | None:
    """Opening a store applies its default, which is no write of the reply's."""
    stores = [await scene.store_of(entry.id) for entry in scene.character.config.entries if entry.scope == "user"]
    return next((store.cells for store in stores if store.cells is not scene.conversation.state), None)


async def _restore(scene: Scene, shared: Cells, withheld: Sequence[Row], lost: Lost) -> None:
    for changes in map(decode_changes, await drafts.still_owed(scene.conversation, withheld)):
        started = changes.pop(STARTED, {})
        with shared.crediting(_take_causes(changes)):
            await _merge(scene, shared, changes, Lost() if started else lost)
        for agent_id in started:
            await scene.conversation.records.put(STARTED, agent_id, b"1")


def _take_causes(withheld: Changes) -> Causes:
    cell = withheld.pop(CAUSES)[""].after if CAUSES in withheld else None
    return decode_causes(cell.value) if cell else UNKNOWN


async def _carry(scene: Scene, steps: Sequence[Step]) -> Lost:
    """Make acknowledged writes of other turns in the scene's state too, all but their messages and summary."""
    conversation, lost = scene.conversation, Lost()
    if steps:
        await scene.catch_up()
    for step in steps:
        before, after = conversation.state_at(step.commit.parent), conversation.state_at(step.number)
        changes = await conversation.journal.changes_in(step, after)
        changes.pop(BRANCH, None)
        changes.pop(OUTLINE[0], None)
        written = {agent_of(collection) or owner_of_files(collection) for collection in changes}
        for agent in scene.character.agents:
            if agent.id in written and await before.get(STARTED, agent.id):
                # The write built on what its load hook's first run had set up, which may be yet to come here.
                with suppress(AgentError):
                    await scene.hook(agent, "load", "onLoad", lambda _: asyncio.sleep(0))
        with conversation.state.crediting(step.commit.causes):
            await _merge(scene, conversation.state, changes, lost, winner=(before, after))
    return lost


async def _hold(conversation: Conversation, base: int, acknowledged: Sequence[Step]) -> None:
    """An item that was set to the value that it had at `base` looks untouched, and must win all the same."""
    state, earlier, written = conversation.state, conversation.state_at(base), dict[str, set[str]]()
    for step in acknowledged:
        replaced, spliced = step.commit.replaced, step.commit.spliced
        for collection in filter(agent_of, {*replaced, *spliced}):
            written.setdefault(collection, set()).update(replaced.get(collection, ()), spliced.get(collection, ()))
    for collection, names in written.items():
        keys = [*names]
        were, are = await asyncio.gather(earlier.get_many(collection, keys), state.get_many(collection, keys))
        values = zip(keys, were, are, strict=True)
        state.held.update((collection, key) for key, was, now in values if was and was == now)


async def _merge(
    scene: Scene, cells: Cells, changes: Changes, lost: Lost, winner: tuple[Cells, Cells] | None = None
) -> None:
    """An item that differs here stays, unless the changes come with their states before and after, as `winner`."""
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
        store = scene.character.store_type(agent_id)(cells, agent_id, limits)
        agent = next((agent for agent in scene.character.agents if agent.id == agent_id), None)
        items = await (agent.merge(store, changed, wins=wins) if agent else store.merge(changed, wins=wins))
        # A load hook's first run on both sides is no quarrel.
        if agent_id not in changes.get(STARTED, ()):
            lost.setdefault(agent_id, []).extend(items)
    for agent_id, changed in files.items():
        source = winner and (AgentFiles(winner[0], agent_id, limits), AgentFiles(winner[1], agent_id, limits))
        lost.setdefault(agent_id, []).extend(await AgentFiles(cells, agent_id, limits).merge(changed, source))


async def _log(conversation: Conversation, lost: Lost, wording: str) -> None:
    """Whether or not the agent has debug on: nothing else shows that a write was left out."""
    turn = conversation.turn_id
    if entries := [_conflict(agent_id, items, turn, wording) for agent_id, items in lost.items() if items]:
        await debug_log.write(conversation.records, entries)


def _conflict(agent_id: str, items: list[str], turn: str, wording: str) -> LogEntry:
    named = [item[:200] for item in sorted(set(items))[:MOST_NAMED]]
    result = wording.format(", ".join(msgspec.json.encode(item).decode() for item in named))
    return LogEntry(datetime.now(UTC), agent_id, "model", "conflict", "merge", {"items": named}, result, 0, False, turn)
