"""A character as the engine uses it: its files, its config and its agents."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

from msgspec import Raw

from storystate import exact_json
from storystate.contracts.calls import ToolDefinition
from storystate.contracts.characters import INSTRUCTIONS_FILE
from storystate.errors import Conflict
from storystate.storage.tenancy.characters import CharacterFiles
from storystate_workers.engine.agent import Agent, Tool
from storystate_workers.engine.config import AgentEntry, Config
from storystate_workers.engine.store import JsonStore, Store
from storystate_workers.engine.texts import Unreadable, read_text


@dataclass
class Character:
    files: CharacterFiles
    config: Config
    # The active agents, in the order of the config.
    agents: list[Agent]
    # By the name of a built-in. Any other agent has a `JsonStore`.
    store_types: Mapping[str, type[Store]] = field(default_factory=dict)
    _instructions: str | None = None

    @cached_property
    def tools(self) -> dict[str, tuple[Agent, Tool]]:
        return {tool.name: (agent, tool) for agent in self.agents for tool in agent.tools}

    @cached_property
    def tracked_agents(self) -> list[Agent]:
        return [agent for agent in self.agents if agent.tracked and agent.entry.is_tracked]

    @cached_property
    def commands(self) -> dict[str, tuple[Agent, str]]:
        """By the word in lower case."""
        return {command.word.lower(): (agent, command.word) for agent in self.agents for command in agent.commands}

    @cached_property
    def tool_definitions(self) -> list[ToolDefinition]:
        return [tool.definition() for _, tool in self.tools.values()]

    @cached_property
    def encoded_tools(self) -> dict[str, Raw]:
        return {tool.function.name: Raw(exact_json.encode(tool)) for tool in self.tool_definitions}

    async def instructions(self) -> str:
        if self._instructions is None:
            content = await self.files.read(INSTRUCTIONS_FILE) if INSTRUCTIONS_FILE in self.files.index else b""
            try:
                self._instructions = read_text(INSTRUCTIONS_FILE, content).replace("\r\n", "\n").strip()
            except Unreadable as error:
                raise Conflict(f"The character's {error}") from None
        return self._instructions

    def entry(self, agent_id: str) -> AgentEntry | None:
        return self._entries.get(agent_id)

    def store_type(self, agent_id: str) -> type[Store]:
        """Also for an agent that is inactive, or not in the config at all."""
        entry = self.entry(agent_id)
        return self.store_types.get(entry.implemented_by if entry else agent_id, JsonStore)

    @cached_property
    def _entries(self) -> dict[str, AgentEntry]:
        return {entry.id: entry for entry in self.config.entries}
