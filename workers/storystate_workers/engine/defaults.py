"""The `{agent}.agent.json` files that stores start from."""

from storystate import exact_json
from storystate.contracts.characters import DEFAULT_STORE_SUFFIX, Diagnostic
from storystate.contracts.limits import Limits
from storystate.storage.state.cells import Cells
from storystate_workers.engine.character import Character
from storystate_workers.engine.failures import AgentError
from storystate_workers.engine.texts import Unreadable, read_json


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
        document = read_json(path, await character.files.read(path), limits.json_depth)
        with cells.savepoint():
            await character.store_type(agent_id)(cells, agent_id, limits).replace(exact_json.encode(document))
    except Unreadable as error:
        return error.diagnostic
    except AgentError as error:
        return Diagnostic(path, None, "error", error.message)
    return None
