"""Finds the agent files that a character's config asks for."""

from collections import Counter
from dataclasses import dataclass, field
from difflib import get_close_matches
from pathlib import PurePosixPath
from typing import Self

from storystate.contracts.authoring import FileChecked
from storystate.contracts.characters import CONFIG_FILE, Diagnostic
from storystate.contracts.jobs import Caller
from storystate.errors import Invalid
from storystate.storage.tenancy.characters import CharacterFiles
from storystate_workers.custom.agent import CustomAgent
from storystate_workers.custom.manifest import parse_manifest
from storystate_workers.custom.program import Program
from storystate_workers.engine.agent import Agent
from storystate_workers.engine.config import BUILT_IN_PREFIX, AgentEntry
from storystate_workers.engine.services import Services
from storystate_workers.engine.texts import Unreadable, read_text
from storystate_workers.sandboxes.hooks import Script
from storystate_workers.sandboxes.languages import Language, language_of, languages

AGENTS_FOLDER = "agents"
MAX_SOURCE_BYTES = 1024 * 1024
MAX_UNLISTED_CHECKS = 20


def _language_of_agent(path: str) -> Language | None:
    is_agent = str(PurePosixPath(path).parent) == AGENTS_FOLDER and not path.endswith(".d.ts")
    return language_of(path) if is_agent else None


@dataclass
class _Folder:
    """What a character's `agents/` holds."""

    files: CharacterFiles
    paths: dict[str, str] = field(default_factory=dict)
    """By agent id, broken files included."""
    programs: dict[str, Program] = field(default_factory=dict)
    """By agent id, if reading the file found no error."""
    diagnostics: list[Diagnostic] = field(default_factory=list)
    _libraries: dict[str, Script] = field(default_factory=dict)

    async def read(self, only: str | None = None) -> Self:
        for path in sorted(self.files.index) if only is None else [only]:
            if language := _language_of_agent(path):
                try:
                    await self._add(path, language)
                except Unreadable as error:
                    self.diagnostics.append(error.diagnostic)
        return self

    async def _add(self, path: str, language: Language) -> None:
        if self.files.index[path].size > MAX_SOURCE_BYTES:
            raise Unreadable(path, None, f"larger than the {MAX_SOURCE_BYTES:,} bytes that an agent may be.")
        script = await self._script(path)
        manifest = parse_manifest(script.source, language)
        found = [Diagnostic(path, each.line, each.severity, each.message) for each in manifest.mistakes]
        found += [
            Diagnostic(path, line, "error", f"@lib needs the file {library}, which is missing.")
            for library, line in manifest.libraries.items()
            if library not in self.files.index
        ]
        self.diagnostics += found
        if manifest.agent is None or not self._claim(manifest.agent, path, manifest.lines["agent"]):
            return
        if all(diagnostic.severity != "error" for diagnostic in found):
            libraries = [await self._library(library) for library in manifest.libraries]
            self.programs[manifest.agent] = Program(script, language, manifest, libraries)

    def _claim(self, agent_id: str, path: str, line: int) -> bool:
        if agent_id.startswith(BUILT_IN_PREFIX):
            raise Invalid(
                f"{path} has the id {agent_id!r}, but {BUILT_IN_PREFIX!r} is for built-ins. Use your own prefix."
            )
        if (first := self.paths.setdefault(agent_id, path)) != path:
            message = f"{first} has the id {agent_id} too, so neither is used. Rename or remove one."
            self.diagnostics.append(Diagnostic(path, line, "error", message))
            self.programs.pop(agent_id, None)
        return first == path

    async def _library(self, path: str) -> Script:
        if path not in self._libraries:
            self._libraries[path] = await self._script(path)
        return self._libraries[path]

    async def _script(self, path: str) -> Script:
        return Script(path, read_text(path, await self.files.read(path)))


async def custom_agents(files: CharacterFiles, entries: list[AgentEntry]) -> tuple[dict[str, Agent], list[Diagnostic]]:
    """The agents for these entries by id, and why any entry has none. Runs no code."""
    folder = await _Folder(files).read()
    uses = Counter(entry.implemented_by for entry in entries)
    agents: dict[str, Agent] = {}
    for entry in entries:
        name = entry.implemented_by
        if program := folder.programs.get(name):
            agents[entry.id] = CustomAgent(entry, files, program, has_siblings=uses[name] > 1)
        elif name not in folder.paths:
            hint = "".join(f" Did you mean {close}?" for close in get_close_matches(name, folder.paths, 1))
            message = f"{entry.id!r} is inactive: no file in {AGENTS_FOLDER}/ has `@agent {name}`.{hint}"
            folder.diagnostics.append(Diagnostic(CONFIG_FILE, None, "error", message))
    return agents, folder.diagnostics


async def check_unlisted(
    services: Services, caller: Caller, files: CharacterFiles, listed: set[str]
) -> list[Diagnostic]:
    """An author writes a file before listing it, and wants to hear of its mistakes meanwhile."""
    folder = await _Folder(files).read()
    unlisted = [(agent_id, program) for agent_id, program in folder.programs.items() if agent_id not in listed]
    found = []
    for number, (agent_id, program) in enumerate(unlisted):
        message = f'{agent_id} is not used, because {CONFIG_FILE} does not list it. Add it to "agents".'
        found.append(Diagnostic(program.script.path, program.manifest.lines["agent"], "warning", message))
        if number < MAX_UNLISTED_CHECKS:
            found += await program.check(services, caller)
    return found


async def check_file(services: Services, caller: Caller, files: CharacterFiles, path: str) -> FileChecked:
    if _language_of_agent(path) is None:
        suffixes = ", ".join(language.suffix for language in languages().values())
        raise Invalid(f"{path!r} is not an agent file. Those lie directly in {AGENTS_FOLDER}/ and end in {suffixes}.")
    folder = await _Folder(files).read(only=path)
    for program in folder.programs.values():
        folder.diagnostics += await program.check(services, caller)
    return FileChecked(next(iter(folder.paths), None), folder.diagnostics)
