"""A conversation's runs. They lie in its records, so they neither rewind nor fork."""

import secrets
import time
from datetime import UTC, datetime
from decimal import Decimal

import msgspec
from msgspec import Raw, Struct
from msgspec.structs import asdict, astuple

from storystate import exact_json
from storystate.contracts.runs import RunEvent, RunStatus, RunSummary, RunView
from storystate.errors import NotFound
from storystate.storage import keys
from storystate.storage.queue import agenda
from storystate.storage.queue.jobs import IDEMPOTENCY_KEEP_MS
from storystate.storage.redis.database import Database
from storystate.storage.redis.transaction import Transaction
from storystate.storage.state.conversation import Conversation
from storystate.storage.state.shelves import UNBOUNDED

RUNS = "runs"
VARS = "run-vars"
PROGRAMS = "run-programs"
READINGS = "run-readings"
# In the state: the revision that each open run had at its last commit on this branch.
REVISIONS = "/run-revisions"

EVENTS_AHEAD = 32
# The API continues a paused run at once. Workers step in after this long, in case it has died.
GRACE_SECONDS = 1

EXPIRED = "The run expired while it waited for input (limit run_wait_seconds)."


class Program(Struct):
    """What a run began with, and so what each replay begins with."""

    source: str
    vars: Raw
    tools: list[str]
    seed: int
    max_depth: int


class Wait(Struct):
    seq: int
    prompt: str | None
    expires: datetime


class Stretch(Struct):
    """The part of a run since its last input, to which the limits apply."""

    # How many calls came before that input's, if there was one.
    begins: int | None = None
    seconds: float = 0


class Run(Struct, kw_only=True):
    id: str = msgspec.field(default_factory=lambda: f"run_{secrets.token_hex(10)}")
    agent: str
    path: str | None
    turn: str
    created: datetime = msgspec.field(default_factory=lambda: datetime.now(UTC))
    status: RunStatus = "running"
    error: str | None = None
    revision: int = 0
    wait: Wait | None = None
    # The digest of the call at which the program stopped, and which it has yet to get an answer to.
    pending: str | None = None
    stretch: Stretch = msgspec.field(default_factory=Stretch)
    calls: int = 0
    recorded_bytes: int = 0
    events: int = 0
    event_bytes: int = 0
    log_budget: int
    logs: int = 0
    log_bytes: int = 0

    @property
    def is_open(self) -> bool:
        return self.status in ("running", "waiting")

    @property
    def has_expired(self) -> bool:
        return self.wait is not None and self.wait.expires <= datetime.now(UTC)

    def summary(self) -> RunSummary:
        """A wait ends on time, even if no worker has noted that yet."""
        status, error, wait = self.status, self.error, self.wait
        if self.has_expired:
            status, error, wait = "failed", EXPIRED, None
        seq, prompt, expires = astuple(wait) if wait else (None, None, None)
        return RunSummary(
            self.id, status, self.agent, self.path, self.turn, self.created, error, seq, prompt, expires, self.revision
        )


_decode_run = msgspec.json.Decoder(Run).decode
_decode_program = msgspec.json.Decoder(Program).decode
decode_event = msgspec.json.Decoder(RunEvent, float_hook=Decimal).decode


class Runs:
    def __init__(self, conversation: Conversation) -> None:
        self._conversation = conversation
        self._records = conversation.records
        self._events_fetched = 0

    async def find(self, run_id: str) -> Run | None:
        stored = await self._records.get(RUNS, run_id)
        return None if stored is None else _decode_run(stored)

    async def get(self, run_id: str) -> Run:
        if run := await self.find(run_id):
            return run
        raise NotFound(f"The conversation has no run {run_id[:100]!r}. GET its /runs for those that it has.")

    async def page(self, after: int | None, limit: int) -> tuple[list[RunSummary], int | None]:
        rows, end = await self._records.page(RUNS, after, limit, reverse=True)
        return [_decode_run(row.value).summary() for row in rows], end

    async def view(self, run: Run) -> RunView:
        return RunView(**asdict(run.summary()), vars=Raw(await self.vars(run)))

    async def begin(self, run: Run, program: Program) -> None:
        await self._records.put(PROGRAMS, run.id, msgspec.json.encode(program))
        await self.set_vars(run, bytes(program.vars))

    async def program(self, run: Run) -> Program:
        return _decode_program(await self._records.get(PROGRAMS, run.id) or b"")

    async def vars(self, run: Run) -> bytes:
        return await self._records.get(VARS, run.id) or b"{}"

    async def set_vars(self, run: Run, document: bytes) -> None:
        await self._records.put(VARS, run.id, document)

    async def recording(self, run: Run) -> tuple[list[bytes], bytes]:
        """The answered calls, as one JSON array for each commit, and what the program read from its clocks."""
        if run.revision == 0:
            return [], b"[]"
        rows = await self._records.scan(_calls_of(run))
        return [row.value for row in rows], await self._records.get(READINGS, run.id) or b"[]"

    async def record(self, run: Run, calls: bytes, readings: bytes) -> None:
        self._records.append(_calls_of(run), calls)
        await self._records.put(READINGS, run.id, readings)

    async def add_event(self, run: Run, event: RunEvent) -> None:
        if event.seq > self._events_fetched:
            # A put reads first. This makes that one round trip for many events.
            self._events_fetched = event.seq + EVENTS_AHEAD
            await self._records.fetch(_events_of(run), list(map(str, range(event.seq, self._events_fetched + 1))))
        encoded = exact_json.encode(event)
        await self._records.put(_events_of(run), str(event.seq), encoded)
        run.events = event.seq
        run.event_bytes += len(encoded)

    async def events(self, run: Run, after: int, limit: int, room: int = UNBOUNDED) -> list[bytes]:
        """Up to the one that fills `room` bytes."""
        numbers = range(after + 1, min(run.events, after + limit) + 1)
        return list(filter(None, await self._records.get_first(_events_of(run), list(map(str, numbers)), room)))

    async def is_on_branch(self, run: Run) -> bool:
        """Whether the chosen turn descends from the run's last commit."""
        return await self._conversation.state.get(REVISIONS, run.id) == b"%d" % run.revision

    async def leave_branch(self, run: Run) -> None:
        await self._conversation.state.delete(REVISIONS, run.id)

    async def save(self, run: Run, transaction: Transaction) -> None:
        """An open run is tied to the chosen turn. A closed one keeps only its state and its events."""
        conversation = self._conversation
        run.revision += 1
        if run.is_open:
            await conversation.state.put(REVISIONS, run.id, b"%d" % run.revision)
        else:
            run.wait = run.pending = None
            await self._records.trim(_calls_of(run))
            for collection in (PROGRAMS, READINGS):
                await self._records.delete(collection, run.id)
        await self._records.put(RUNS, run.id, msgspec.json.encode(run))
        reindex(transaction, conversation.caller.tenant, conversation.keys.root, run)
        status = {"id": run.id, "status": run.status, "turn": run.turn, "seq": run.wait and run.wait.seq}
        conversation.announce("run", status)


def _calls_of(run: Run) -> str:
    return f"run-calls/{run.id}"


def _events_of(run: Run) -> str:
    return f"run-events/{run.id}"


def reindex(transaction: Transaction, tenant_id: str, conversation_root: str, run: Run) -> None:
    item = agenda.Item(tenant_id, conversation_root, run.id)
    until = run.wait.expires.timestamp() if run.is_open and run.wait else None
    if run.is_open:
        agenda.RUNS.schedule(transaction, item, until or time.time() + GRACE_SECONDS)
    else:
        agenda.RUNS.remove(transaction, item)
    agenda.RUNS.note(transaction, keys.open_runs(conversation_root), item, until)


async def note_answered_early(database: Database, run: RunSummary) -> None:
    """So that a repeat of the request which was answered `running` gets that answer again."""
    await database.call("SET", keys.answered_early(run.id, run.revision), 1, "PX", IDEMPOTENCY_KEEP_MS)


async def was_answered_early(database: Database, run: RunSummary) -> bool:
    return bool(await database.call("EXISTS", keys.answered_early(run.id, run.revision)))
