from functools import cache

from storystate.contracts.catalogue import BuiltInView, Catalogue, Preset, ReadCatalogue
from storystate.contracts.characters import CommandView
from storystate.contracts.jobs import Answer
from storystate_workers.agents import built_ins
from storystate_workers.engine.builtin import BuiltIn
from storystate_workers.engine.config import BUILT_IN_PREFIX
from storystate_workers.work import Work, handles


def _preset(preset_id: str, name: str, agents: str = "", composable: str = "") -> Preset:
    return Preset(preset_id, name, *([BUILT_IN_PREFIX + each for each in ids.split()] for ids in (agents, composable)))


PRESETS = [
    _preset("assistant", "Plain assistant"),
    _preset("companion", "Companion who remembers", "memory-store"),
    _preset("adventure", "Adventure or RPG", "memory-store character-stats quest-log event-tracker"),
    _preset("explorer", "Explorer or travel guide", "memory-store location npc-tracker event-tracker"),
    _preset("mystery", "Mystery or detective", "memory-store history-search npc-tracker event-tracker"),
    _preset(
        "game-master",
        "Game master",
        "memory-store character-stats quest-log event-tracker location npc-tracker history-search",
    ),
    _preset("helper", "Coding or writing helper", "memory-store history-search todo-list"),
    _preset("reference", "Keeper of reference data", composable="context-access agent-db"),
]


@handles(ReadCatalogue)
async def read(work: Work, _: ReadCatalogue) -> Answer:
    return _catalogue()


@cache
def _catalogue() -> Answer:
    return Answer.of(Catalogue(list(map(_view, built_ins().values())), PRESETS))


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
    )
