"""Released signatures that an alias alone cannot keep. Only the table in `storystate.released` leads here."""

from collections.abc import Sequence

from msgspec import Raw, Struct

from storystate.contracts.jobs import Caller
from storystate.contracts.search import SearchResults
from storystate.contracts.usage import Payer
from storystate.models.completion import Completion, Json
from storystate.storage.state.conversation import Conversation
from storystate_workers.custom.program import Program
from storystate_workers.engine.history.searching import BranchMessages
from storystate_workers.engine.model import ask_model
from storystate_workers.engine.patterns import SandboxedPatterns
from storystate_workers.engine.sandboxing import TenantSandbox
from storystate_workers.engine.scene import Scene
from storystate_workers.engine.services import Services
from storystate_workers.files.calls import StudioFiles
from storystate_workers.lookup.ranking import ranked
from storystate_workers.lookup.stemming import DEFAULT_LANGUAGE
from storystate_workers.sandboxes.hooks import Outcome
from storystate_workers.sandboxes.patterns.messages import Matches
from storystate_workers.sandboxes.pool import HostHandler, no_host_calls


class HostCall(Struct, tag="Call", array_like=True):
    name: str
    arguments: bytes
    wants_reply: bool


class AnsweredCall(Struct, array_like=True):
    digest: str
    reply: Raw


class FileCalls(StudioFiles):
    def __init__(self, scene: Scene, agent_id: str) -> None:
        super().__init__(scene.files_of(agent_id))

    async def fingerprint(self) -> bytes:
        return await self._files.fingerprint()


async def search_branch(
    services: Services, conversation: Conversation, query: str, limit: int, *, is_regex: bool
) -> SearchResults:
    return await BranchMessages(services, conversation).search(query, limit, is_regex=is_regex)


def memory_matches(query: str, lines: list[str]) -> list[tuple[int, str]]:
    order = ranked(query, lines, DEFAULT_LANGUAGE)
    scores = {index: len(order) - rank for rank, index in enumerate(order)}
    return [(scores[index], lines[index]) for index in sorted(order)]


async def find_regex(
    services: Services, caller: Caller, regex: str, texts: Sequence[str], spans_per_text: int
) -> list[Matches]:
    return await SandboxedPatterns(TenantSandbox(services, caller)).find(regex, texts, spans_per_text)


async def filter_jmespath(services: Services, caller: Caller, condition: str, records: bytes) -> list[int]:
    return await SandboxedPatterns(TenantSandbox(services, caller)).filter(condition, records)


async def program_functions(self: Program, services: Services, caller: Caller) -> list[str]:
    return await self.function_names(TenantSandbox(services, caller))


async def invoke_program(
    self: Program,
    services: Services,
    caller: Caller,
    hook: str | None,
    host: HostHandler = no_host_calls,
    **given: bytes | None,
) -> Outcome:
    return await self.call(TenantSandbox(services, caller), hook, host, **given)


async def complete(services: Services, caller: Caller, request: Json) -> Completion:
    return await ask_model(services, caller, Payer(caller.user, None), request)
