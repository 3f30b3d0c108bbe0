"""A model's calls, round by round. Models get stuck making one writing call in every round, and mean it once."""

from collections.abc import Awaitable, Callable, Collection, Iterable
from contextlib import suppress

from storystate import exact_json
from storystate.models.completion import MAX_ARGUMENT_DEPTH
from storystate.storage.keys import digest
from storystate_workers.engine.agent import Outcome, Tool
from storystate_workers.engine.arguments import parse_arguments
from storystate_workers.engine.character import Character
from storystate_workers.engine.failures import AgentError

REPEATED = "You have already made this very call, and it took effect once. It was not applied again. Go on without it."


class Rounds:
    def __init__(
        self,
        character: Character,
        call_tool: Callable[[str, str], Awaitable[Outcome]],
        count_writes: Callable[[], int],
        applied: Iterable[str],
    ) -> None:
        self._character, self._call_tool, self._count_writes = character, call_tool, count_writes
        # The writing calls of the last round in which anything happened, and of this one.
        self._applied, self._applying = set(applied), set[str]()
        self._has_drawn = False

    async def call(self, name: str, arguments: str) -> Outcome:
        agent, tool = self._character.tools.get(name, (None, None))
        if agent is None or tool is None or agent.draws_by_chance:
            self._has_drawn |= agent is not None
            return await self._call_tool(name, arguments)
        key = call_key(tool, arguments)
        if key in self._applied:
            self._applying.add(key)
            return Outcome(agent.id, False, REPEATED)
        writes = self._count_writes()
        outcome = await self._call_tool(name, arguments)
        if outcome.ok and self._count_writes() > writes:
            self._applying.add(key)
        return outcome

    def end_round(self) -> list[str]:
        """Returns what a later job needs to go on."""
        if self._applying or self._has_drawn:
            self._applied, self._applying, self._has_drawn = self._applying, set(), False
        return sorted(self._applied)


def call_key(tool: Tool, arguments: str, ignored: Collection[str] = ()) -> str:
    """Equal for calls that differ only in how they are written."""
    with suppress(AgentError):
        parsed = parse_arguments(arguments, tool.parameters, MAX_ARGUMENT_DEPTH)
        arguments = exact_json.encode([each for each in sorted(parsed.items()) if each[0] not in ignored]).decode()
    return digest(tool.name, arguments)
