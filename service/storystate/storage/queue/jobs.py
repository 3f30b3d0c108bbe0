"""The job queue's side in Redis. lua/lanes.lua explains how a job moves through it."""

import asyncio
import math
import secrets
from collections import defaultdict
from collections.abc import Awaitable, Iterable, Sequence
from contextlib import AbstractAsyncContextManager, nullcontext
from typing import Any, NamedTuple

import msgspec

from storystate.contracts.jobs import Answer, Caller
from storystate.errors import Invalid, Problem, Throttled, TimedOut, Unavailable
from storystate.storage import keys
from storystate.storage.queue.bells import Bells
from storystate.storage.queue.heard_answers import HeardAnswers
from storystate.storage.redis import kept_bytes, spanning
from storystate.storage.redis.database import Argument, Database, Line, Script
from storystate.storage.redis.nodes import Partition, those_in_time
from storystate.storage.redis.transaction import Transaction, Unready

LEASE_MS = 4_000
LISTEN_MS = 500
DELETION_ROOM = 10_000
# What the answers to deletions may take beyond `kept_bytes`.
DELETION_BYTES = 4 * 1024 * 1024
# What Redis needs beside a job's payload.
JOB_BYTES = 1200
# On a cluster, each partition holds this many times its equal share of a limit on jobs, since load is uneven.
SHARES = 3
# Long enough for a caller who missed the published answer to come and look.
ANSWER_KEEP_MS = 30_000
IDEMPOTENCY_KEEP_MS = 24 * 3600 * 1000

_KEYS = (keys.QUEUE, keys.LISTENERS, keys.JOBS, keys.WORKERS, keys.ENDINGS, keys.JOB_PREFIX)
_ENQUEUE = Script("enqueue")
_LISTEN = Script("listen")
_CLAIM = Script("claim")
_FINISH = Script("finish")
_FINISH_QUIETLY = Script("withholding", "finish")
_CHECK = Script("check")
_CONFIRM = Script("withholding", "check")
_WITHDRAW = Script("withdraw")
_HEARTBEAT = Script("heartbeat")
_STATE = Script("queue_state")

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
    # Of the job, what lies beside the queue.
    parcel_bytes: int = 0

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
        self._bells = Bells(database, self._claim_at) if database.is_cluster else None
        self._heard = HeardAnswers(database)

    def listening(self) -> AbstractAsyncContextManager[None]:
        """Around a worker's claims."""
        return self._bells.listening(self._bell) if self._bells else nullcontext()

    async def enqueue(
        self, ticket: Ticket, caller: Caller, payload: bytes, timeout_ms: int, queue_size: int
    ) -> str | bytes:
        """The id of the job to wait for, or the answer that an earlier one left under the same key."""
        limits, partition = caller.limits, self._database.at(ticket.owner)
        job_id = f"{ticket.id}@{partition.number}" if partition.tag else ticket.id
        slots, tenant_size, queue_size = map(self._share, (limits.concurrent_jobs, limits.queued_jobs, queue_size))
        most_bytes, spare_bytes = caller.later_limits.queued_bytes, DELETION_BYTES if ticket.deletes else 0
        if ticket.deletes:
            # Room that other work cannot fill, so that deleting works and the queue is still bounded.
            tenant_size, queue_size = tenant_size + DELETION_ROOM, queue_size + DELETION_ROOM
        status, *result = await partition.run(
            _ENQUEUE,
            _KEYS,
            *(job_id, payload, f"{ticket.channel} {ticket.id}"),
            *(ticket.owner, keys.lane(ticket.owner) if ticket.in_lane else ""),
            *(keys.Namespace(caller.namespace).job_counts, slots, tenant_size),
            *(queue_size, timeout_ms),
            *(ticket.answer_key, ticket.idempotency.fingerprint if ticket.idempotency else ""),
            int(ticket.deletes),
            *(await self._room_to_keep(caller, spare_bytes) if ticket.idempotency else (0, "", 0)),
            JOB_BYTES + len(payload) + ticket.parcel_bytes,
            "" if most_bytes is None or ticket.deletes else self._share(most_bytes),
        )
        match status:
            case b"queued":
                return str(result[0], "ascii")
            case b"answered" if self._database.replicas or self._database.is_cluster:
                return await self.check(ticket, job_id) or b""
            case b"answered":
                return bytes(result[0])
        raise _refusal(status, caller)

    def heard(self, ticket: Ticket, caller: Caller, answer: bytes) -> None:
        if ticket.idempotency:
            namespace = keys.Namespace(caller.namespace)
            kept_bytes.note(self._database, namespace, len(answer))
            self._database.totals.note(namespace.kept_reply_bytes, "", len(answer))
        elif ticket.in_lane:
            self._heard.forget(ticket.owner, ticket.answer_key, len(answer))

    async def check(self, ticket: Ticket, job_id: str) -> bytes | None:
        """The stored answer; empty if the job had no effect and may be sent again; None while it waits."""
        partition = self._database.at(ticket.owner)
        line, script = (
            (partition.durable, _CONFIRM) if ticket.in_lane and self._database.replicas else (partition, _CHECK)
        )
        status, *result = await line.run(script, _KEYS, job_id, ticket.answer_key, *_WITHDRAWALS)
        if status == b"answered" and ticket.in_lane and self._database.is_cluster:
            await spanning.complete(self._database, ticket.owner, by_job=True)
        if status == b"queued":
            return None
        if status == b"gone" and ticket.in_lane:
            raise Unavailable("The answer was lost. Retry with the same Idempotency-Key.", "unknown")
        return bytes(result[0]) if result else b""

    async def claim(self, room: int) -> list[Claim]:
        """Wait briefly for work. The claim is sent behind the wait, so it needs no round trip of its own."""
        if self._bells:
            claims = await self._bells.claim(room)
        else:
            # Only the last answer matters. Unlike a pop, reading a stream is not a write, and so costs no fsync.
            self._blocking.run(_LISTEN, _KEYS, self._bell).cancel()
            self._blocking.call("XREAD", "BLOCK", LISTEN_MS, "STREAMS", self._bell, 0).cancel()
            claims = await self._blocking.run(_CLAIM, _KEYS, self._bell, room, LEASE_MS)
        return [Claim(job_id.decode(), *rest) for job_id, *rest in claims]

    async def finish(self, job_id: str, answer: Answer, transaction: Transaction | None = None) -> None:
        """Commit and answer. Raises the transaction's refusal, with the job still open, if a guard fails."""
        transaction = transaction or Transaction()

        def commit(partition: Partition, given: list[Argument], spans: bool) -> Awaitable[Any]:
            # Even a job that wrote nothing may have found its work done by a write that the replicas lack.
            is_withheld = spans or (self._database.replicas > 0 and answer.is_final)
            return (partition.durable if spans else partition).run(
                _FINISH_QUIETLY if is_withheld else _FINISH,
                _KEYS,
                *(job_id, msgspec.msgpack.encode(answer), int(answer.is_final), int(is_withheld or bool(transaction))),
                *(ANSWER_KEEP_MS, IDEMPOTENCY_KEEP_MS, kept_bytes.KEY_BYTES),
                *given,
            )

        try:
            result = await transaction.commit_by(self._database, commit, _partition_of(job_id))
        except Unready as refusal:
            await refusal.prepare(self._database)
            await self.finish(job_id, answer, transaction)
        else:
            if result == b"late":
                await self.finish(job_id, LATE)
            elif result == b"kept-full":
                await self.finish(job_id, Answer.failure(kept_bytes.refusal()))

    async def withdraw(self, owners: Sequence[str], answer: Answer) -> None:
        """End the jobs of these conversations or characters, whether waiting or running, with this answer."""
        by_partition, encoded = defaultdict[Partition, list[str]](list), msgspec.msgpack.encode(answer)
        for owner in owners:
            by_partition[self._database.at(owner)].append(owner)
        await asyncio.gather(*(each.run(_WITHDRAW, _KEYS, encoded, *its) for each, its in by_partition.items()))

    async def heartbeat(self, worker: str, running: Iterable[str]) -> None:
        jobs = defaultdict[int, list[str]](list)
        for job_id in running:
            jobs[_partition_of(job_id)].append(job_id)
        partitions = self._database.partitions
        await those_in_time([each.run(_HEARTBEAT, _KEYS, worker, LEASE_MS, *jobs[each.number]) for each in partitions])

    async def leave(self, worker: str) -> None:
        await those_in_time([each.call("ZREM", keys.WORKERS, worker) for each in self._database.partitions])

    async def state(self) -> QueueState:
        """Of the partitions that answer, since the rest of a cluster goes on serving without one."""
        states = await those_in_time([each.run(_STATE, _KEYS) for each in self._database.partitions])
        workers, jobs, oldest_ms = zip(*states, strict=True)
        return QueueState(max(workers), sum(jobs), max(oldest_ms))

    def _claim_at(self, partition: Partition, room: int) -> asyncio.Future[Any]:
        return partition.run(_CLAIM, _KEYS, self._bell, room, LEASE_MS)

    async def _room_to_keep(self, caller: Caller, spare: int) -> tuple[int, int | str, int]:
        """As enqueue.lua takes it: under `kept_reply_bytes_per_day`, under `kept_bytes`, and beyond that."""
        database, namespace = self._database, keys.Namespace(caller.namespace)
        per_day, most = caller.limits.kept_reply_bytes_per_day, caller.later_limits.kept_bytes
        if not database.is_cluster:
            return per_day, most or "", spare
        if await database.totals.read(namespace.kept_reply_bytes, "", per_day) >= per_day:
            per_day = 0
        if most is None:
            return per_day, "", 0
        # Every partition may be given its part at the same moment.
        room, parts = await kept_bytes.room(database, namespace, most), len(database.partitions)
        return per_day, math.ceil(room / parts), spare // parts

    def _share(self, limit: int) -> int:
        return min(limit, math.ceil(limit * SHARES / len(self._database.partitions)))


def _refusal(status: bytes, caller: Caller) -> Problem:
    limits = caller.limits
    match status:
        case b"mismatch":
            return Invalid(KEY_REUSED)
        case b"tenant-full":
            return Throttled(
                f"The tenant has {limits.queued_jobs:,} requests waiting (limit queued_jobs). Retry shortly."
            )
        case b"tenant-heavy":
            return Throttled(
                f"The tenant's waiting requests would take more than {caller.later_limits.queued_bytes:,} bytes "
                "(limit queued_bytes). Retry shortly."
            )
        case b"kept-full":
            return kept_bytes.refusal()
        case b"replies-full":
            return Throttled(
                f"The answers kept for Idempotency-Keys have reached {limits.kept_reply_bytes_per_day:,}"
                " bytes in a day (limit kept_reply_bytes_per_day). Ask the operator for more."
            )
        case b"full":
            return Unavailable("The service has more work waiting than it accepts. Retry shortly.")
    return Unavailable(NO_WORKER)


def _partition_of(job_id: str) -> int:
    return int(job_id.partition("@")[2] or 0)
