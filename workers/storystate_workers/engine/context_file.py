"""The file that an entry's `contextFile` names, parsed once for each version of its content."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Any, Generic, Protocol, TypeVar

from cachetools import LRUCache

from storystate.contracts.characters import CONFIG_FILE, Diagnostic
from storystate.contracts.jobs import Caller
from storystate.contracts.limits import MIB, Limits
from storystate.storage.tenancy.characters import CharacterFiles
from storystate_workers.engine.config import AgentEntry, is_context_file
from storystate_workers.engine.failures import AgentError
from storystate_workers.engine.texts import Unreadable

CACHED_BYTES = 256 * MIB


class Parsed(Protocol):
    @property
    def memory(self) -> int:
        """Roughly, in bytes."""


P = TypeVar("P", bound=Parsed)

_parsed: LRUCache[object, Any] = LRUCache(CACHED_BYTES, getsizeof=lambda parsed: min(parsed.memory, CACHED_BYTES))
_parsing: dict[object, asyncio.Task[Any]] = {}


@dataclass(frozen=True)
class ContextFile(Generic[P]):
    entry: AgentEntry
    files: CharacterFiles
    # Given the path and the content. It runs in a thread, and raises `Unreadable`.
    parse: Callable[[str, bytes, Limits], P]

    @property
    def path(self) -> str:
        return self.entry.context_file or ""

    async def check(self, caller: Caller) -> list[Diagnostic]:
        agent, path = self.entry.id, self.path
        if not is_context_file(path):
            fault = f"The entry {agent!r} needs a `contextFile` whose name begins with a dot, such as .lore.txt."
            return [Diagnostic(CONFIG_FILE, None, "error", fault)]
        if path not in self.files.index:
            close = get_close_matches(path[:200], self.files.index, 1, 0.8)
            hint = f"Did you mean {close[0]!r}?" if close else "Add it, or correct `contextFile`."
            return [Diagnostic(path, None, "error", f"The file {path!r}, which {agent!r} reads, is missing. {hint}")]
        try:
            await self._load(caller)
        except Unreadable as error:
            return [error.diagnostic]
        return []

    async def read(self, caller: Caller) -> P:
        try:
            return await self._load(caller)
        except Unreadable as error:
            raise AgentError(str(error)) from None

    async def _load(self, caller: Caller) -> P:
        key = (caller.namespace, self.path, self.files.info(self.path).digest, self.parse, caller.limits.json_depth)
        parsed: P | None = _parsed.get(key)
        if parsed is not None:
            return parsed
        # Calls that come meanwhile share the work, which outlasts a job that is cancelled.
        if key not in _parsing:
            _parsing[key] = asyncio.create_task(self._parse(key, caller.limits))
        parsing: asyncio.Task[P] = _parsing[key]
        return await asyncio.shield(parsing)

    async def _parse(self, key: object, limits: Limits) -> P:
        try:
            parsed = await asyncio.to_thread(self.parse, self.path, await self.files.read(self.path), limits)
            _parsed[key] = parsed
            return parsed
        finally:
            del _parsing[key]
