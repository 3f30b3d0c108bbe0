"""One attempt at one job."""

from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeVar

import msgspec
from cachetools import LRUCache

from storystate.contracts.jobs import Answer, Caller, Job, Operation
from storystate.contracts.names import explained
from storystate.dispatch.worker import JobFunction
from storystate.errors import Invalid
from storystate.storage.redis.transaction import Transaction
from storystate.storage.state.conversation import Conversation
from storystate.storage.tenancy.characters import CharacterFiles, total_size
from storystate_workers.characters.compiling import active_character
from storystate_workers.engine.character import Character
from storystate_workers.engine.job_memory import JobMemory
from storystate_workers.engine.scene import Scene
from storystate_workers.engine.services import Services

Op = TypeVar("Op", bound=Operation)
Handler = Callable[["Work", Op], Awaitable[Answer]]

CACHED_BYTES = 128 * 1024 * 1024
BYTES_BESIDE_FILES = 32 * 1024

_handlers: dict[type[Operation], Handler[Any]] = {}
# A job's attempts follow each other in one task.
_last_attempt: ContextVar[tuple[Job, JobMemory] | None] = ContextVar("last_attempt", default=None)
_compiled: LRUCache[tuple[str, str], Character] = LRUCache(
    CACHED_BYTES,
    getsizeof=lambda character: min(CACHED_BYTES, BYTES_BESIDE_FILES + total_size(character.files.index)),
)


@dataclass(slots=True)
class Work:
    """A handler's writes commit with its answer, or not at all. It may run again: see `memory` for other effects."""

    services: Services
    caller: Caller
    subject: str
    transaction: Transaction
    _root: list[bytes] | None
    _opened: Scene | Conversation | None = None
    memory: JobMemory = field(default_factory=JobMemory)

    async def conversation(self) -> Conversation:
        """The job's conversation, which is saved when the handler returns. Choose a turn in it."""
        self._opened = await Conversation.open(self.services.database, self.caller, self.subject, self._root)
        return self._opened

    async def conversation_at(self, turn: str | None) -> Conversation:
        conversation = await self.conversation()
        await conversation.visit(turn)
        return conversation

    def character(self, conversation: Conversation) -> Awaitable[Character]:
        return character_of(self.services, conversation)

    async def scene(self, conversation: Conversation, *, catches_up: bool = True) -> Scene:
        """The character's agents, at the turn that was chosen in the conversation."""
        character = await self.character(conversation)
        self._opened = await Scene.open(self.services, conversation, character, self.memory, catches_up=catches_up)
        return self._opened

    async def enter(self, turn: str | None, parent: str | None) -> Scene:
        conversation = await self.conversation()
        await conversation.enter(turn, parent)
        return await self.scene(conversation)

    async def visit(self, turn: str | None) -> Scene:
        return await self.scene(await self.conversation_at(turn))


def character_of(services: Services, conversation: Conversation) -> Awaitable[Character]:
    return load_character(services, conversation.caller, conversation.record.character, conversation.character_version)


async def load_character(services: Services, caller: Caller, character_id: str, version: str) -> Character:
    """The saved character, at this version. A working copy may be at a later one."""
    if character := _compiled.get((caller.namespace, version)):
        return character
    files = await CharacterFiles.open_at(services.database, caller, character_id, version)
    character = _compiled[caller.namespace, files.record.version] = await active_character(files, files.record.view)
    return character


def handles(operation: type[Op]) -> Callable[[Handler[Op]], Handler[Op]]:
    def register(handler: Handler[Op]) -> Handler[Op]:
        _handlers[operation] = handler
        return handler

    return register


def job_functions(services: Services) -> dict[str, JobFunction]:
    return {kind.__name__: partial(_attempt, services, kind, handler) for kind, handler in _handlers.items()}


async def _attempt(
    services: Services,
    kind: type[Op],
    handler: Handler[Op],
    job: Job,
    root: list[bytes] | None,
    transaction: Transaction,
) -> Answer:
    last = _last_attempt.get()
    memory = last[1].for_next_attempt() if last and last[0] is job else JobMemory.for_job(job.subject, kind.__name__)
    _last_attempt.set((job, memory))
    work = Work(services, job.caller, job.subject, transaction, None if kind.read_only else root, memory=memory)
    if memory.reservation is None:
        return await _handle(work, kind, handler, job)
    async with memory.reservation.during_attempt(services.database, transaction):
        return await _handle(work, kind, handler, job)


async def _handle(work: Work, kind: type[Op], handler: Handler[Op], job: Job) -> Answer:
    try:
        operation = msgspec.msgpack.decode(job.operation, type=kind)
    except msgspec.ValidationError as error:
        # Values from the URL and the headers meet the operation's constraints only here.
        raise Invalid(f"The request is wrong: {explained(str(error))}.") from None
    answer = await handler(work, operation)
    if work.memory.spent:
        answer.usage = work.memory.spent
    if work._opened is not None and not kind.read_only:
        await work._opened.save(work.transaction)
    return answer
