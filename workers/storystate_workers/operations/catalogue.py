from functools import cache
from typing import Any

from storystate.contracts.catalogue import BuiltInView, Catalogue, Preset, ReadCatalogue
from storystate.contracts.characters import CommandView
from storystate.contracts.jobs import Answer
from storystate_workers.agents import built_ins
from storystate_workers.engine.builtin import BuiltIn
from storystate_workers.engine.config import BUILT_IN_PREFIX, Settings
from storystate_workers.engine.options import SharedOptions
from storystate_workers.engine.schemas import object_schema
from storystate_workers.engine.store import TypedStore
from storystate_workers.work import Work, handles

# What a character needs to remember a story that has outgrown the model's window.
LONG_STORIES: dict[str, str | dict[str, Any]] = {
    "studio.history-search": {"id": "studio.history-search", "recall": 4000},
    "studio.summary": "studio.summary",
}


def _preset(preset_id: str, name: str, agents: str = "", composable: str = "") -> Preset:
    ids, instances = ([BUILT_IN_PREFIX + each for each in names.split()] for names in (agents, composable))
    ids += LONG_STORIES if ids else ()
    return Preset(preset_id, name, ids, instances, [LONG_STORIES.get(each, each) for each in ids])


PRESETS = [
    _preset("assistant", "Plain assistant"),
    _preset("companion", "Companion who remembers", "memory-store"),
    _preset("adventure", "Adventure or RPG", "memory-store character-stats quest-log event-tracker"),
    _preset("explorer", "Explorer or travel guide", "memory-store location npc-tracker event-tracker"),
    _preset("mystery", "Mystery or detective", "memory-store npc-tracker event-tracker"),
    _preset("game-master", "Game master", "memory-store character-stats quest-log event-tracker location npc-tracker"),
    _preset("helper", "Coding or writing helper", "memory-store todo-list"),
    _preset("reference", "Keeper of reference data", composable="context-access agent-db"),
]


@handles(ReadCatalogue)
async def read(work: Work, _: ReadCatalogue) -> Answer:
    return _catalogue()


@cache
def _catalogue() -> Answer:
    views = list(map(_view, built_ins().values()))
    return Answer.of(Catalogue(views, PRESETS, object_schema(Settings), object_schema(SharedOptions)))


def _view(agent: type[BuiltIn]) -> BuiltInView:
    description = " ".join((agent.__doc__ or "").split())
    return BuiltInView(
        id=agent.name,
        description=description,
        composable=agent.composable,
        deprecated=description.startswith("Deprecated"),
        guidance=agent.guidance,
        tools=[tool.definition() for tool in agent.tools],
        commands=[CommandView(command.word, agent.name, command.usage) for command in agent.commands],
        store_schema=agent.store_type.schema(),
        options_schema=_options_schema(agent),
    )


def _options_schema(agent: type[BuiltIn]) -> dict[str, Any]:
    """Its own options, between those of the shared ones that have an effect on it."""
    own, shared = object_schema(agent.options_type), object_schema(SharedOptions)["properties"]
    has_store = agent.store_type is not TypedStore
    before = {"contextFile": agent.reads_file, "description": agent.composable and agent.tools}
    after = {"scope": has_store and agent.follows_users, "public": has_store, "track": agent.tracked, "debug": True}
    first, last = ({name: shared[name] for name, applies in each.items() if applies} for each in (before, after))
    rest = {name: wanted for name, wanted in own["properties"].items() if name not in shared}
    return own | {"properties": first | rest | last, "required": own["required"] + ["contextFile"] * agent.reads_file}
