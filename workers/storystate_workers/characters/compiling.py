"""Turning a character's files into agents."""

import re
from collections.abc import Iterable
from difflib import get_close_matches

from storystate.avatars import AVATAR_FILE
from storystate.contracts.characters import CONFIG_FILE, INSTRUCTIONS_FILE, CharacterView, Diagnostic
from storystate.errors import Invalid
from storystate.storage.tenancy.characters import CharacterFiles
from storystate_workers.agents import built_ins
from storystate_workers.custom.agent import CustomAgent
from storystate_workers.custom.loading import custom_agents
from storystate_workers.engine.agent import Agent
from storystate_workers.engine.character import Character
from storystate_workers.engine.config import BUILT_IN_PREFIX, AgentEntry, read_config

TOOL_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")
MOST_TOOLS = 128


async def active_character(files: CharacterFiles, view: CharacterView) -> Character:
    """Without the agents in which checking found an error."""
    character, _ = await compile_character(files)
    active = {agent.id: agent for agent in view.agents if agent.active}
    character.agents = [agent for agent in character.agents if agent.id in active]
    for agent in character.agents:
        if isinstance(agent, CustomAgent):
            agent.use_hooks(active[agent.id].hooks)
    return character


async def compile_character(files: CharacterFiles, max_depth: int | None = None) -> tuple[Character, list[Diagnostic]]:
    """Raises `Invalid` for a config that cannot be saved. Runs no agent code."""
    config = await read_config(files, max_depth)
    _refuse_if_any(filter(None, map(_entry_fault, config.entries)))
    _refuse_if_any(_clashes("is listed", [(entry.id, f"agents[{n}]") for n, entry in enumerate(config.entries)]))
    agents, diagnostics = await custom_agents(files, [entry for entry in config.entries if entry.is_custom])
    for entry in config.entries:
        if not entry.is_custom:
            agents[entry.id] = built_ins()[entry.implemented_by](entry, files)
    ordered = [agents[entry.id] for entry in config.entries if entry.id in agents]
    _refuse_if_any(_name_faults(ordered))
    for agent in ordered:
        agent.meet(agents.keys())
    ignored = [*config.chat_faults, *config.key_faults, *config.language_faults]
    diagnostics += [Diagnostic(CONFIG_FILE, None, "warning", f"{fault} It is ignored.") for fault in ignored]
    if (count := sum(len(agent.tools) for agent in ordered)) > MOST_TOOLS:
        fault = f"The character has {count} tools, and many providers refuse over {MOST_TOOLS}. Remove some agents."
        diagnostics.append(Diagnostic(CONFIG_FILE, None, "warning", fault))
    diagnostics += _misnamed(files)
    store_types = {name: built_in.store_type for name, built_in in built_ins().items()}
    return Character(files, config, ordered, store_types), diagnostics


def _misnamed(files: CharacterFiles) -> list[Diagnostic]:
    """Windows and macOS ignore case in names, and hide the ending that an editor has added."""
    missing = {name for name in (INSTRUCTIONS_FILE, AVATAR_FILE) if name not in files.index}
    return [
        Diagnostic(path, None, "warning", f"The file is not used. Name it exactly {meant}.")
        for path in files.index
        if (meant := path.lower().removesuffix(".txt")) in missing
    ]


def _entry_fault(entry: AgentEntry) -> str | None:
    if entry.is_instance and entry.id.startswith(BUILT_IN_PREFIX):
        return f"The id {entry.id!r} begins with {BUILT_IN_PREFIX!r}, which is for built-ins. Use your own prefix."
    if entry.is_custom:
        return None
    name, known = entry.implemented_by, built_ins()
    if name not in known:
        close = get_close_matches(name, known, 1, 0.8)
        hint = f"Did you mean {close[0]!r}?" if close else f"The built-ins are {', '.join(known)}."
        return f"{name!r} is not a built-in agent, and a custom one cannot begin with {BUILT_IN_PREFIX!r}. {hint}"
    if known[name].composable and known[name].tools and not entry.is_instance:
        return f'{name!r} needs an instance, such as {{"id": "char.my-tool", "implementation": "{name}", ...}}.'
    if entry.is_instance and not known[name].composable:
        return f"{entry.id!r} cannot be an instance of {name!r}, which is not composable. List {name!r} itself."
    return None


def _name_faults(agents: list[Agent]) -> list[str]:
    tools = [(tool.name, repr(agent.id)) for agent in agents for tool in agent.tools]
    words = [(command.word.lower(), repr(agent.id)) for agent in agents for command in agent.commands]
    refused = [
        f"{owner} has the tool name {name!r}, which model providers refuse. Use 1 to 64 letters, digits, _ or -."
        for name, owner in tools
        if not TOOL_NAME.fullmatch(name)
    ]
    return refused + _clashes("is a tool name", tools) + _clashes("is a command word", words)


def _clashes(what: str, names: list[tuple[str, str]]) -> list[str]:
    owners: dict[str, list[str]] = {}
    for name, owner in names:
        owners.setdefault(name, []).append(owner)
    return [
        f"{name!r} {what} in {' and '.join(found)}. Rename or remove one."
        for name, found in owners.items()
        if len(found) > 1
    ]


def _refuse_if_any(faults: Iterable[str]) -> None:
    if detail := " ".join(faults):
        raise Invalid(f"{CONFIG_FILE} cannot be used. {detail}")
