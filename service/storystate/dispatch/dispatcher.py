"""The API's side of the queue."""

import asyncio
import secrets
import time
from contextlib import AbstractContextManager
from functools import partial
from hashlib import blake2b
from random import getrandbits

import msgspec
from msgspec.structs import replace
from opentelemetry.trace import SpanKind

from storystate import pacing
from storystate.contracts.conversations import TurnView
from storystate.contracts.jobs import PARCELLED, Answer, Caller, Job, Operation
from storystate.contracts.tracking import EndPass
from storystate.dispatch.shares import Shares
from storystate.errors import Outcome, Problem, Unavailable
from storystate.settings import PREFIX, Settings
from storystate.storage import keys
from storystate.storage.queue import parcels
from storystate.storage.queue.jobs import LATE, Idempotency, JobQueue, Ticket
from storystate.storage.redis.database import Database, Subscriber
from storystate.storage.redis.transaction import until_fresh
from storystate.storage.state.conversation import Conversation
from storystate.telemetry import tracing

# How long to trust pub/sub before looking for a stored answer, a passed deadline or a lack of workers.
CHECK_SECONDS = 0.5
TICKET_ID_LENGTH = 24
# Between looks at a tracking pass.
FIRST_PAUSE_SECONDS, LONGEST_PAUSE_SECONDS = 0.005, 0.2
OVERTAKEN = f"The story went on before the pass had ended. Use a quicker model, or raise {PREFIX}TRACKING_SECONDS."

_NOTHING = msgspec.Raw(msgspec.msgpack.encode(None))
_decode_answer = msgspec.msgpack.Decoder(Answer).decode


class Dispatcher:
    def __init__(self, database: Database, settings: Settings) -> None:
        self.queue = JobQueue(database)
        self._database = database
        self._settings = settings
        self._shares = Shares(database)
        self._channel = keys.answer_channel(secrets.token_hex(8))
        self._waiting: dict[str, asyncio.Future[bytes]] = {}

    def receiving(self, subscriber: Subscriber) -> AbstractContextManager[None]:
        return subscriber.listening(self._channel, self._deliver)

    async def to_conversation(
        self,
        caller: Caller,
        conversation_id: str,
        operation: Operation,
        idempotency_key: str | None = None,
        *,
        deletes: bool = False,
    ) -> Answer:
        """A job that `deletes` is let into a full queue. One that meets a pending tracking pass waits outside it."""
        owner = keys.Namespace(caller.namespace).conversation(conversation_id).root
        deadline = time.monotonic() + self._settings.tracking_seconds
        idempotency_key = None if operation.read_only else idempotency_key
        while True:
            if caller.by_token:
                submit = partial(self._submit, caller, conversation_id, owner, operation, deletes=deletes)
                answer = await self._shares.submit(caller, owner, submit, idempotency_key, deletes=deletes)
            else:
                answer = await self._submit(caller, conversation_id, owner, operation, idempotency_key, deletes)
            if answer.awaits is None:
                return answer
            tracked, turn_id = answer.awaits
            if (await self.tracked_turn(caller, tracked, turn_id, deadline)).tracking == "pending":
                if operation.read_only:
                    raise Unavailable(f"The turn {turn_id!r} is still being tracked. Retry.")
                (await self.to_conversation(caller, tracked, EndPass(turn_id, None, failure=OVERTAKEN))).checked()

    @until_fresh
    async def tracked_turn(
        self, caller: Caller, conversation_id: str, turn_id: str, deadline: float | None = None
    ) -> TurnView:
        """The turn once its pass has ended, or else as it is after `tracking_seconds`."""
        deadline, pause = deadline or time.monotonic() + self._settings.tracking_seconds, FIRST_PAUSE_SECONDS
        while True:
            turn = await (await Conversation.open(self._database, caller, conversation_id)).turns.get(turn_id)
            if turn.tracking != "pending" or (left := deadline - time.monotonic()) <= 0:
                return turn.view(turn_id)
            await asyncio.sleep(min(pause, left))
            pause = min(2 * pause, LONGEST_PAUSE_SECONDS)

    async def to_character(
        self, caller: Caller, character_id: str, operation: Operation, *, deletes: bool = False
    ) -> Answer:
        owner = keys.Namespace(caller.namespace).character(character_id).root
        return await self._submit(caller, character_id, owner, operation, None, deletes)

    async def _submit(
        self, caller: Caller, subject: str, owner: str, operation: Operation, idempotency_key: str | None, deletes: bool
    ) -> Answer:
        function, arguments = type(operation).__name__, msgspec.msgpack.encode(operation)
        idempotency = None
        if idempotency_key is not None:
            fingerprint = blake2b(function.encode(), digest_size=16)
            await pacing.aside(pacing.items_in(arguments), fingerprint.update, arguments)
            idempotency = Idempotency(idempotency_key, fingerprint.hexdigest())
        with tracing.span("queue", SpanKind.PRODUCER):
            job = Job(function, caller, subject, msgspec.Raw(arguments), tracing.carrier(), None, idempotency is None)
            deadline = time.monotonic() + self._settings.job_timeout
            while True:
                ticket_id = f"{getrandbits(4 * TICKET_ID_LENGTH):0{TICKET_ID_LENGTH}x}"
                ticket = Ticket(ticket_id, self._channel, owner, not operation.read_only, idempotency, deletes)
                try:
                    if answer := await self._send(ticket, job):
                        self.queue.heard(ticket, caller, answer)
                        outcome: Outcome = "unknown" if ticket.in_lane else "not_applied"
                        return await parcels.unpack_answer(self._database, _decode_answer(answer), outcome)
                finally:
                    self._waiting.pop(ticket_id, None)
                if time.monotonic() > deadline:
                    return LATE

    async def _send(self, ticket: Ticket, job: Job) -> bytes:
        if len(job.operation) <= parcels.LARGEST_UNPACKED:
            return await self._await_answer(ticket, job.caller, msgspec.msgpack.encode(job))
        parcel = await parcels.pack(self._database, memoryview(job.operation), round(self._settings.job_timeout * 1000))
        job = replace(job, function=PARCELLED + job.function, operation=_NOTHING, parcel=parcel)
        ticket = ticket._replace(parcel_bytes=parcel.size)
        # A job outlives a caller who hangs up, and its worker then removes the parcel.
        try:
            answer = await self._await_answer(ticket, job.caller, msgspec.msgpack.encode(job))
        except Problem:
            parcels.remove(self._database, parcel)
            raise
        parcels.remove(self._database, parcel)
        return answer

    async def _await_answer(self, ticket: Ticket, caller: Caller, payload: bytes) -> bytes:
        """Empty if the answer was missed and the job had no effect."""
        news = self._expect(ticket)
        timeout_ms = round(self._settings.job_timeout * 1000)
        job_id = await self.queue.enqueue(ticket, caller, payload, timeout_ms, self._settings.queue_size)
        if isinstance(job_id, bytes):
            return job_id
        while True:
            timer = news.get_loop().call_later(CHECK_SECONDS, self._tell, ticket.id, b"")
            answer = await news
            timer.cancel()
            if answer:
                return answer
            news = self._expect(ticket)
            try:
                stored = await self.queue.check(ticket, job_id)
            except Unavailable as failure:
                stored = _content_of(news)
                if not stored:
                    raise Unavailable(failure.detail, "unknown") from None
            if stored is not None:
                return stored or _content_of(news)

    def _expect(self, ticket: Ticket) -> asyncio.Future[bytes]:
        """The answer, or nothing if it is time to look for one: it is late, or was too large to publish."""
        news = self._waiting[ticket.id] = asyncio.get_running_loop().create_future()
        return news

    def _deliver(self, message: bytes | None) -> None:
        if message:
            self._tell(message[:TICKET_ID_LENGTH].decode(), message[TICKET_ID_LENGTH:])

    def _tell(self, ticket_id: str, answer: bytes) -> None:
        if (news := self._waiting.get(ticket_id)) and not news.done():
            news.set_result(answer)


def _content_of(news: asyncio.Future[bytes]) -> bytes:
    return news.result() if news.done() else b""
