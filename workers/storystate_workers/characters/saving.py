"""Checking a character's files, and saving them with what was found."""

import asyncio
from contextlib import suppress
from dataclasses import replace

from msgspec import Raw

from storystate import exact_json
from storystate.cards import texts_in
from storystate.contracts.characters import (
    CONFIG_FILE,
    INSTRUCTIONS_FILE,
    AgentView,
    CharacterView,
    CommandView,
    Diagnostic,
    FileView,
)
from storystate.contracts.jobs import Caller
from storystate.contracts.names import check_path
from storystate.errors import Conflict, Invalid
from storystate.storage.keys import Shelf
from storystate.storage.redis.transaction import Transaction
from storystate.storage.state.cells import Cells
from storystate.storage.tenancy.characters import CharacterFiles
from storystate_workers.characters.compiling import compile_character
from storystate_workers.custom.agent import CustomAgent
from storystate_workers.custom.loading import check_unlisted
from storystate_workers.engine.agent import Agent
from storystate_workers.engine.character import Character
from storystate_workers.engine.defaults import seed
from storystate_workers.engine.macros import unknown_macros
from storystate_workers.engine.services import Services


async def save_character(
    services: Services, caller: Caller, files: CharacterFiles, transaction: Transaction
) -> CharacterView:
    view = await examine(services, caller, files)
    files.save(transaction, caller, view)
    return view


async def examine(services: Services, caller: Caller, files: CharacterFiles) -> CharacterView:
    files.check_limits(caller)
    _check_paths(files)
    character, diagnostics = await compile_character(files, caller.limits.json_depth)
    active = []
    for agent in character.agents:
        found = await _check_agent(services, caller, character, agent)
        diagnostics += found
        if all(diagnostic.severity != "error" for diagnostic in found):
            active.append(agent)
    diagnostics += await _check_macros(character)
    diagnostics += await check_unlisted(services, caller, files, character.config.custom_code)
    return _view(replace(character, agents=active), list(dict.fromkeys(diagnostics)))


def _check_paths(files: CharacterFiles) -> None:
    """The files must be able to lie in a real folder."""
    for path in map(check_path, files.index):
        folder = path
        while folder := folder.rpartition("/")[0]:
            if folder in files.index:
                raise Invalid(f"{folder!r} cannot be both a file and the folder of {path!r}. Rename one.")


async def _check_agent(services: Services, caller: Caller, character: Character, agent: Agent) -> list[Diagnostic]:
    scratch = Cells(services.database, Shelf("", ""), 0, lens=None)
    broken_default = await seed(character, agent.id, scratch, caller.limits)
    found = [*await agent.check(services, caller), *agent.check_grants(character.tools.keys())]
    return [*found, *filter(None, [broken_default, _check_public(agent)])]


def _check_public(agent: Agent) -> Diagnostic | None:
    if not isinstance(agent.entry.config.get("public", False), bool):
        fault = f"The `public` of {agent.id!r} must be true or false, and is ignored."
    elif agent.entry.is_public and not agent.is_public:
        fault = f"The store of {agent.id!r} stays private until its manifest has `@public true` too."
    else:
        return None
    return Diagnostic(CONFIG_FILE, None, "warning", fault)


async def _check_macros(character: Character) -> list[Diagnostic]:
    config = character.config
    in_config = [*(note.text for note in config.notes), *texts_in(config.document.get("greetings"))]
    texts = {CONFIG_FILE: "\n".join(in_config)}
    # Instructions that cannot be read are refused when they are played.
    with suppress(Conflict):
        texts[INSTRUCTIONS_FILE] = await character.instructions()
    return [
        Diagnostic(path, None, "warning", f"These are not macros here, and stay as text: {', '.join(unknown[:20])}.")
        for path, text in texts.items()
        if (unknown := await asyncio.to_thread(unknown_macros, text))
    ]


def _view(character: Character, diagnostics: list[Diagnostic]) -> CharacterView:
    active = {agent.id: agent for agent in character.agents}
    return CharacterView(
        id=character.files.id,
        config=Raw(exact_json.encode(character.config.document)),
        tools=character.tool_definitions,
        commands=[
            CommandView(command.word, agent.id, command.usage)
            for agent in character.agents
            for command in agent.commands
        ],
        diagnostics=diagnostics,
        unverified=character.config.unverified,
        agents=[
            AgentView(
                entry.id,
                entry.implemented_by,
                entry.scope,
                entry.id in active,
                active.get(entry.id, entry).debug,
                agent.hooks if isinstance(agent := active.get(entry.id), CustomAgent) else [],
            )
            for entry in character.config.entries
        ],
        files=[FileView(path, info.size) for path, info in sorted(character.files.index.items())],
    )
