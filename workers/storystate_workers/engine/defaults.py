"""The `{agent}.agent.json` files that stores start from."""

from contextlib import suppress

import msgspec

from storystate import exact_json, pacing
from storystate.contracts.characters import DEFAULT_STORE_SUFFIX, Diagnostic
from storystate.contracts.limits import Limits
from storystate.storage.keys import Shelf
from storystate.storage.state.cells import Cells
from storystate.storage.state.conversation import Conversation
from storystate_workers.engine.character import Character
from storystate_workers.engine.failures import AgentError, StoreFull
from storystate_workers.engine.store import Store
from storystate_workers.engine.texts import Unreadable, read_json

# Beside the stores, for each agent that has had its default: the items that it gave, so that a move to another version
# does not bring back what the story has deleted. Under the empty key, how many moves the state has caught up with.
GIVEN = "/defaults"


def agents_with_defaults(character: Character) -> list[str]:
    """Disabled ones too, since they may be enabled in the middle of a conversation."""
    paths = [path for path in character.files.index if path.endswith(DEFAULT_STORE_SUFFIX) and "/" not in path]
    return [agent_id for path in paths if (agent_id := path.removesuffix(DEFAULT_STORE_SUFFIX))]


async def seed(character: Character, agent_id: str, cells: Cells, limits: Limits) -> Diagnostic | None:
    """Fill an agent's store from its default file, if it has one. A broken file leaves the store empty."""
    path = agent_id + DEFAULT_STORE_SUFFIX
    if path not in character.files.index:
        return None
    try:
        content = await character.files.read(path)
        document = await pacing.aside(pacing.items_in(content), read_json, path, content, limits.json_depth)
        with cells.savepoint():
            await character.store_type(agent_id)(cells, agent_id, limits).replace(exact_json.encode(document))
    except Unreadable as error:
        return error.diagnostic
    except AgentError as error:
        return Diagnostic(path, None, "error", error.message)
    return None


async def give_first(character: Character, agent_id: str, cells: Cells, limits: Limits) -> None:
    """`seed` a story's new store, and note what it got."""
    if agent_id + DEFAULT_STORE_SUFFIX in character.files.index and not await seed(character, agent_id, cells, limits):
        table = character.store_type(agent_id)(cells, agent_id, limits).open_to_defaults()
        keys = [table.key_of(item.key) async for item in pacing.paced(await table.items())] if table else []
        await cells.put(GIVEN, agent_id, msgspec.json.encode(keys))


async def give_new(character: Character, agent_id: str, cells: Cells, conversation: Conversation) -> None:
    """What a store has neither had nor got of its default. Nothing that it holds is changed."""
    limits, scratch = conversation.caller.limits, Cells(conversation.database, Shelf("", ""), 0, lens=None)
    store, default = (character.store_type(agent_id)(each, agent_id, limits) for each in (cells, scratch))
    given = await cells.get(GIVEN, agent_id)
    if given is None and await store.dump() == await default.dump():
        await give_first(character, agent_id, cells, limits)
    elif not await seed(character, agent_id, scratch, limits):
        had = msgspec.json.decode(given or b"[]", type=list[str])
        if (now := await _add_items(store, default, had)) != had or given is None:
            await cells.put(GIVEN, agent_id, msgspec.json.encode(now))


async def _add_items(store: Store, default: Store, had: list[str]) -> list[str]:
    table, offered, given = store.open_to_defaults(), default.open_to_defaults(), dict.fromkeys(had)
    if table and offered:
        for name, value, _ in await offered.items():
            if table.key_of(name) not in given and await table.find(name) is None:
                with suppress(StoreFull):
                    await table.put(name, value)
            given[table.key_of(name)] = None
    return list(given)
