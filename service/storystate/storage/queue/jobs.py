"""The job queue's side in Redis. lua/lanes.lua explains how a job moves through it."""

import secrets
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import msgspec

from storystate.contracts.jobs import Answer, Caller
from storystate.errors import Invalid, Throttled, TimedOut, Unavailable
from storystate.storage import keys
from storystate.storage.redis.database import Database, Line, Script
from storystate.storage.redis.transaction import Transaction, Unready

LEASE_MS = 4_000
LISTEN_MS = 500
DELETION_ROOM = 10_000
# Long enough for a caller who missed the published answer to come and look.
ANSWER_KEEP_MS = 30_000
IDEMPOTENCY_KEEP_MS = 24 * 3600 * 1000

_KEYS = (keys.QUEUE, keys.LISTENERS, keys.JOBS, keys.WORKERS, keys.ENDINGS, keys.JOB_PREFIX)
_ENQUEUE = Script("lanes", "enqueue")
_LISTEN = Script("lanes", "listen")
_CLAIM = Script("lanes", "root", "claim")
_FINISH = Script("lanes", "transaction", "finish")
_CHECK = Script("lanes", "check")
_WITHDRAW = Script("lanes", "withdraw")
_HEARTBEAT = Script("lanes", "heartbeat")
_STATE = Script("lanes", "queue_state")

KEY_REUSED = "This Idempotency-Key was used for a different request. Send a new key."
NO_WORKER = "No worker is running. Retry shortly, and tell the operator if it lasts."
LATE = Answer.failure(TimedOut("The work did not finish before its deadline, and changed nothing. Retry it."))
_WITHDRAWALS = [msgspec.msgpack.encode(answer) for answer in (Answer.failure(Unavailable(NO_WORKER)), LATE)]


class Idempotency(NamedTuple):
    key: str
    # Tells a repeat of the first request from another request under the same key.
    fingerprint: str


class Ticket(NamedTuple):
    """One caller's place in the queue."""

    id: str
    channel: str
    owner: str
    in_lane: bool
    idempotency: Idempotency | None
    deletes: bool

    @property
    def answer_key(self) -> str:
        return keys.kept_answer(self.owner, keys.digest(self.idempotency.key) if self.idempotency else self.id)


class Claim(NamedTuple):
    id: str
    payload: bytes
    attempt: int
    ms_left: int
    # The conversation's root, read with the claim to save a round trip.
    root: list[bytes] | None


class QueueState(NamedTuple):
    workers: int
    jobs: int
    oldest_ms: int


class JobQueue:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._blocking = Line(database.pool)
        self._bell = keys.bell(secrets.token_hex(8))

    async def enqueue(
        self, ticket: Ticket, caller: Caller, payload: bytes, timeout_ms: int, queue_size: int
    ) -> str | bytes:
        """The id of the job to wait for, or the answer that an earlier one left under the same key."""
        limits, tenant_size = caller.limits, caller.limits.queued_jobs
        if ticket.deletes:
            # Room that other work cannot fill, so that deleting works and the queue is still bounded.
            tenant_size, queue_size = tenant_size + DELETION_ROOM, queue_size + DELETION_ROOM
        status, *result = await self._database.run(
            _ENQUEUE,
            _KEYS,
            *(ticket.id, payload, f"{ticket.channel} {ticket.id}"),
            *(ticket.owner, keys.lane(ticket.owner) if ticket.in_lane else ""),
            *(keys.Namespace(caller.namespace).job_counts, limits.concurrent_jobs, tenant_size),
            *(queue_size, timeout_ms),
            *(ticket.answer_key, ticket.idempotency.fingerprint if ticket.idempotency else ""),
            *(int(ticket.deletes), limits.kept_reply_bytes_per_day),
        )
        match status:
            case b"queued":
                return str(result[0], "ascii")
            case b"answered":
                return bytes(result[0])
            case b"mismatch":
                raise Invalid(KEY_REUSED)
            case b"tenant-full":
                raise Throttled(
                    f"The tenant has {limits.queued_jobs:,} requests waiting (limit queued_jobs). Retry shortly."
                )
            case b"kept-full":
                raise Throttled(
                    f"The answers kept for Idempotency-Keys have reached {limits.kept_reply_bytes_per_day:,}"
                    " bytes in a day (limit kept_reply_bytes_per_day). Ask the operator for more."
                )
            case b"full":
                raise Unavailable("The service has more work waiting than it accepts. Retry shortly.")
        raise Unavailable(NO_WORKER)

    async def check(self, ticket: Ticket, job_id: str) -> bytes | None:
        """The stored answer; empty if the job had no effect and may be sent again; None while it waits."""
        status, *result = await self._database.run(_CHECK, _KEYS, job_id, ticket.answer_key, *_WITHDRAWALS)
        if status == b"queued":
            return None
        if status == b"gone" and ticket.in_lane:
            raise Unavailable("The answer was lost. Retry with the same Idempotency-Key.", "unknown")
        return bytes(result[0]) if result else b""

    async def claim(self, room: int) -> list[Claim]:
        """Wait briefly for work. The claim is sent behind the wait, so it needs no round trip of its own."""
        # Only the last answer matters. Unlike a pop, reading a stream is not a write, and so costs no fsync.
        self._blocking.run(_LISTEN, _KEYS, self._bell).cancel()
        self._blocking.call("XREAD", "BLOCK", LISTEN_MS, "STREAMS", self._bell, 0).cancel()
        claims = await self._blocking.run(_CLAIM, _KEYS, self._bell, room, LEASE_MS)
        return [Claim(job_id.decode(), *rest) for job_id, *rest in claims]

    async def finish(self, job_id: str, answer: Answer, transaction: Transaction | None = None) -> None:
        """Commit and answer. Raises the transaction's refusal, with the job still open, if a guard fails."""
        transaction = transaction or Transaction()
        result = await self._database.run(
            _FINISH,
            _KEYS,
            *(job_id, msgspec.msgpack.encode(answer), int(answer.is_final), int(bool(transaction))),
            *(ANSWER_KEEP_MS, IDEMPOTENCY_KEEP_MS),
            *transaction.arguments(),
        )
        if isinstance(result, int):
            if not isinstance(refusal := transaction.refusal(result), Unready):
                raise refusal
            await refusal.prepare(self._database)
            await self.finish(job_id, answer, transaction)
        elif result == b"late":
            await self.finish(job_id, LATE)

    async def withdraw(self, owners: Sequence[str], answer: Answer) -> None:
        """End the jobs of these conversations or characters, whether waiting or running, with this answer."""
        await self._database.run(_WITHDRAW, _KEYS, msgspec.msgpack.encode(answer), *owners)

    async def heartbeat(self, worker: str, running: Iterable[str]) -> None:
        await self._database.run(_HEARTBEAT, _KEYS, worker, LEASE_MS, *running)

    async def leave(self, worker: str) -> None:
        await self._database.call("ZREM", keys.WORKERS, worker)

    async def state(self) -> QueueState:
        return QueueState(*await self._database.run(_STATE, _KEYS))
