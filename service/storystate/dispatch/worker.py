"""The worker's side of the queue: arq's worker, woken rather than polling, with leases that are renewed."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Coroutine, Mapping
from contextlib import suppress
from functools import partial
from time import perf_counter
from typing import Any

import msgspec
from arq.worker import Worker, func
from opentelemetry.trace import SpanKind, StatusCode

from storystate.contracts.jobs import PARCELLED, Answer, Job
from storystate.dispatch.heartbeat import Heartbeat
from storystate.errors import Problem, ServerProblem, Unavailable
from storystate.fairness import large_jobs
from storystate.fairness.slots import Slots
from storystate.fairness.time_slices import in_slices
from storystate.loops import outlasting
from storystate.settings import Settings
from storystate.storage import keys
from storystate.storage.queue import parcels
from storystate.storage.queue.jobs import LATE, Claim, JobQueue
from storystate.storage.redis.database import RECONNECT_SECONDS, Database, RedisDown
from storystate.storage.redis.staging import StagingTransaction
from storystate.storage.redis.transaction import Stale, Transaction, until_fresh
from storystate.telemetry import tracing
from storystate.telemetry.timings import JOBS

# Taking only a few at a time leaves work for the other workers.
CLAIM_SIZE = 32
# The one task that is not a job.
CLAIMING = "claiming"
# A job that has outlived this many workers is probably what killed them.
MAX_ATTEMPTS = 5
# A job past its tenant's share waits in the worker, where it hides no other tenant's. This bounds their memory.
WAITING_BYTES = 128 * 1024 * 1024
BYTES_BESIDE_PAYLOAD = 8 * 1024

# Does one attempt at a job. It writes only through the transaction, which commits together with the answer.
JobFunction = Callable[[Job, list[bytes] | None, Transaction], Awaitable[Answer]]

logger = logging.getLogger(__name__)
_decode_job = msgspec.msgpack.Decoder(Job).decode


class LaneWorker(Worker):
    def __init__(self, database: Database, settings: Settings, functions: Mapping[str, JobFunction]) -> None:
        registered: Mapping[str, Any] = functions
        super().__init__(
            [func(function, name=name) for name, function in registered.items()],
            queue_name=keys.QUEUE,
            max_jobs=settings.worker_jobs,
            max_tries=MAX_ATTEMPTS,
            job_completion_wait=settings.drain_seconds,
        )
        self._database = database
        self._queue = JobQueue(database)
        self._slots = Slots(settings.worker_jobs)
        self._waiting_bytes = 0
        self._job_ended = asyncio.Event()
        self._heartbeat = Heartbeat(settings.require_redis_url(), lambda: list(self.tasks))

    async def main(self) -> None:
        """Returns by cancellation, once arq has let the running jobs finish after SIGTERM or SIGINT."""
        async with self._heartbeat.beating(), self._queue.listening():
            # arq waits for its tasks before it stops, so a claim that is under way is not abandoned.
            await self._track(CLAIMING, self._keep_claiming())
            await asyncio.Event().wait()

    def _track(self, name: str, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        self.tasks[name] = task = self.loop.create_task(work)
        task.add_done_callback(lambda _: self._forget(name))
        return task

    def _forget(self, name: str) -> None:
        del self.tasks[name]
        self._job_ended.set()

    async def _keep_claiming(self) -> None:
        while self.allow_pick_jobs:
            if self._slots.free and self._waiting_bytes < WAITING_BYTES:
                await self._claim(min(self._slots.free, CLAIM_SIZE))
            else:
                self._job_ended.clear()
                await self._job_ended.wait()

    async def _claim(self, room: int) -> None:
        claims = None
        with outlasting(CLAIMING):
            claims = await self._queue.claim(room)
        if claims is None:
            await asyncio.sleep(RECONNECT_SECONDS)
            return
        for claim in claims:
            # A lease can lapse while this process stalls, which hands it a job that it is still running.
            if claim.id not in self.tasks:
                self._track(claim.id, self._run(claim))
        # The jobs begin, and most commit, before the next claim takes any of Redis's time.
        await asyncio.sleep(0)

    async def _run(self, claim: Claim) -> None:
        began = perf_counter()
        job = _readable(claim.payload)
        operation = job.function if job and job.function in self.functions else "unknown"
        # If Redis is away, the lease runs out and the job runs again, unless its commit got through.
        with suppress(Unavailable), tracing.resume(operation, SpanKind.CONSUMER, job.trace if job else {}) as span:
            answer, committed = await self._outcome_of(claim, job)
            if not committed:
                await self._queue.finish(claim.id, answer)
            parcels.remove(self._database, job.parcel if job else None)
            if answer.awaits:
                # It comes again, and is no failure.
                return
            if answer.status >= 500:
                span.set_status(StatusCode.ERROR)
            JOBS.record(perf_counter() - began, operation, answer.status)
            logger.debug("%s answered %s", operation, answer.status)

    async def _outcome_of(self, claim: Claim, job: Job | None) -> tuple[Answer, bool]:
        """The answer, and whether it has been committed, which a failure has not."""
        if claim.ms_left <= 0:
            return LATE, False
        try:
            if claim.attempt > self.max_tries:
                raise ServerProblem("The work was interrupted again and again. Tell the operator.")
            if job is None or job.function not in self.functions:
                raise Unavailable("This worker is older than the API. Retry once the upgrade has finished.")
            async with asyncio.timeout(claim.ms_left / 1000):
                return await self._in_turn(claim, job), True
        except TimeoutError:
            return LATE, False
        except RedisDown:
            raise
        except Problem as problem:
            return Answer.failure(problem), False
        except Exception:
            logger.exception("Job %s failed", claim.id)
            return Answer.failure(ServerProblem(f"The worker failed. The operator's log has job {claim.id}.")), False

    async def _in_turn(self, claim: Claim, job: Job) -> Answer:
        tenant, cap = job.caller.tenant, job.caller.limits.concurrent_jobs
        if not self._slots.take(tenant, cap):
            size = BYTES_BESIDE_PAYLOAD + len(claim.payload)
            self._waiting_bytes += size
            try:
                await self._slots.wait(tenant, cap)
            finally:
                self._waiting_bytes -= size
        try:
            return await in_slices(tenant, large_jobs.as_one_job(partial(self._work, claim, job)))
        finally:
            self._slots.give_back(tenant)

    async def _work(self, claim: Claim, job: Job) -> Answer:
        if job.parcel:
            await large_jobs.take_turn()
            job.operation = msgspec.Raw(await parcels.unpack(self._database, job.parcel))
        return await self._attempt(claim, job, [claim.root])

    @until_fresh
    async def _attempt(self, claim: Claim, job: Job, roots: list[list[bytes] | None]) -> Answer:
        function: Any = self.functions[job.function].coroutine
        async with StagingTransaction(self._database, job.caller.namespace) as transaction:
            # What came with the claim is good for the first attempt only.
            answer: Answer = await function(job, roots.pop() if roots else None, transaction)
            with tracing.span("commit", SpanKind.CLIENT):
                await transaction.stage()
                if job.takes_parcel:
                    answer = await parcels.pack_answer(self._database, answer)
                try:
                    await self._queue.finish(claim.id, answer, transaction)
                except Stale:
                    parcels.remove(self._database, answer.parcel)
                    raise
        return answer


def _readable(payload: bytes) -> Job | None:
    """None for a job from a later release, such as one with a limit that this one does not know."""
    try:
        job = _decode_job(payload)
    except msgspec.DecodeError:
        return None
    job.function = job.function.removeprefix(PARCELLED)
    return job
