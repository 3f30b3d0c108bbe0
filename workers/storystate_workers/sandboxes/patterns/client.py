"""`Patterns`: the worker's way to run a pattern that a tenant or a model wrote."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

from msgspec import structs

from storystate_workers.sandboxes.limits import Killed, Limits
from storystate_workers.sandboxes.patterns.messages import CheckSchemas, Filter, Find, Matches, Result, Trial, Try
from storystate_workers.sandboxes.pool import Sandboxes

T = TypeVar("T")

ENGINE = "storystate_workers.sandboxes.patterns.engine"
# Trials run before every reply, so they get less time than a search that a model asks for.
TRIAL_SECONDS = 0.1
SECONDS_PER_TRIAL = 0.0005


class BadPattern(Exception):
    """The pattern is malformed or passed a limit. The message is a sentence for whoever wrote it."""


@dataclass(frozen=True)
class Patterns:
    sandboxes: Sandboxes
    tenant: str
    limits: Limits

    async def find(
        self, pattern: str, texts: Sequence[str], *, flags: str = "i", spans_per_text: int = 100
    ) -> list[Matches]:
        """Match a JavaScript regular expression. Gives the texts that match, in order."""
        request = Find(pattern, flags, list(texts), spans_per_text)
        return await self._ask("The regular expression", request, Result[Matches], sum(map(len, texts)))

    async def test(self, trials: Sequence[Trial], lines: Sequence[str]) -> list[bool | str]:
        """Whether each JavaScript regular expression matches, or why it is not valid."""
        seconds = min(self.limits.cpu_seconds, TRIAL_SECONDS + SECONDS_PER_TRIAL * len(trials))
        brief = replace(self, limits=structs.replace(self.limits, cpu_seconds=seconds))
        return await brief._ask("A pattern", Try(list(trials), list(lines)), Result[bool | str], sum(map(len, lines)))

    async def filter(self, condition: str, records: bytes) -> list[int]:
        """The indexes of the records, a JSON array, that the JMESPath `[?condition]` keeps."""
        return await self._ask("The JMESPath filter", Filter(condition, records), Result[int], len(records))

    async def check_schemas(self, schemas: Sequence[bytes]) -> list[str]:
        """What is wrong with each JSON Schema, or an empty string."""
        return await self._ask("A schema", CheckSchemas(list(schemas)), Result[str], sum(map(len, schemas)))

    async def _ask(self, subject: str, request: object, answer: type[Result[T]], size: int) -> list[T]:
        # Reading the data is far cheaper here than for an agent's store.
        limits = self.limits.allowing_for(size // 4)
        try:
            result = await self.sandboxes.call(ENGINE, request, answer, tenant=self.tenant, limits=limits)
        except Killed as error:
            raise BadPattern(f"{subject} was stopped: {error}. Use a simpler one.") from error
        if result.problem is not None:
            raise BadPattern(f"{subject} is not valid: {result.problem}")
        return result.items
