"""Adds a starter agent, and a scenario that tests it, to a character's folder."""

from pathlib import Path
from string import Template

from storystate import exact_json
from storystate.contracts.characters import CONFIG_FILE
from storystate.errors import Conflict, Invalid
from storystate.projects import SCENARIO_FOLDER
from storystate_workers.custom.loading import AGENTS_FOLDER
from storystate_workers.custom.manifest import AGENT_ID
from storystate_workers.custom.starters import describe
from storystate_workers.engine.config import BUILT_IN_PREFIX, AgentEntry, parse_config
from storystate_workers.sandboxes.languages import Language

SCENARIOS = Path(__file__).with_name("starter_scenarios")
SAMPLE_ENTRIES = b"The miller has not been seen since the flood.\nSomeone is buying up every lantern in town.\n"


def add_agent(folder: Path, agent_id: str, language: Language, *, composable: bool) -> list[Path]:
    """Gives the files that it wrote. Only the config is ever changed."""
    if not AGENT_ID.fullmatch(agent_id) or agent_id.startswith(BUILT_IN_PREFIX):
        raise Invalid(
            f"{agent_id!r} cannot be an agent's id. Use a namespace of your own, a dot and a name, "
            "such as mychar.promises."
        )
    name = agent_id.partition(".")[2]
    source_path, config_path = folder / AGENTS_FOLDER / f"{name}{language.suffix}", folder / CONFIG_FILE
    config = parse_config(config_path.read_bytes() if config_path.exists() else b"{}")
    if source_path.exists() or agent_id in config.custom_code:
        raise Conflict(f"The character already has {source_path} or {agent_id}. Choose another id.")

    offered = describe(language)
    starter = offered.starters.composable if composable else offered.starters.plain
    files = {source_path: starter.replace(offered.starters.agent, agent_id).encode()}
    if offered.declarations:
        files[folder / offered.declarations.path] = offered.declarations.source.encode()
    entry: object = agent_id
    entry_id = f"{agent_id}-rumours" if composable else agent_id
    if composable:
        entry = {"id": entry_id, "implementation": agent_id, "contextFile": ".rumours.txt"}
        files[folder / ".rumours.txt"] = SAMPLE_ENTRIES
    scenario = Template((SCENARIOS / ("composable.yaml" if composable else "plain.yaml")).read_text())
    filled = scenario.substitute(agent=entry_id, tool=AgentEntry(entry_id).derived_name)
    files[folder / SCENARIO_FOLDER / f"{name}.yaml"] = filled.encode()
    files = {path: content for path, content in files.items() if not path.exists()}
    document = config.document | {"agents": [*(config.document.get("agents") or ()), entry]}
    files[config_path] = exact_json.as_file(document)

    for path, content in files.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
    return list(files)
