"""Idempotency for a chat reply, which spans several jobs.

The key is held in the hash where the queue keeps a job's answer, so one key cannot serve two kinds of request and
deleting the conversation removes both. While the reply is written, `reply` is empty and `attempt` names the writer.
"""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from storystate.errors import Invalid, Unavailable
from storystate.loops import outlasting
from storystate.storage import keys
from storystate.storage.keys import ConversationKeys
from storystate.storage.queue.jobs import IDEMPOTENCY_KEEP_MS, KEY_REUSED
from storystate.storage.redis import kept_bytes
from storystate.storage.redis.confirming import confirm
from storystate.storage.redis.database import Database
from storystate.storage.redis.transaction import Stale, Transaction, until_fresh

# Short, so that a retry does not wait long for an API process that has died.
HOLD_MS = 6_000
# Kept answers that one script removes.
AT_ONCE = 250


class KeptAnswer:
    def __init__(self, database: Database, conversation: ConversationKeys, idempotency_key: str, attempt: str) -> None:
        self._database = database
        self._index = keys.kept_answers(conversation.root)
        self._key = keys.kept_answer(conversation.root, keys.digest(idempotency_key))
        self._attempt = attempt
        self._namespace = keys.Namespace(keys.parts_of(conversation.root)[1] or "")

    @until_fresh
    async def claim(self, fingerprint: str, most_bytes: int | None = None) -> bytes | None:
        """None if this attempt now holds the key. Otherwise the answer, which is empty while it is being written."""
        first, answer = await self._database.call("HMGET", self._key, "fingerprint", "reply")
        if first is None:
            if not await kept_bytes.has_room(self._database, self._namespace, most_bytes):
                raise kept_bytes.refusal()
            transaction = Transaction()
            transaction.require_gone(self._key)
            transaction.add("HSET", self._key, "fingerprint", fingerprint, "attempt", self._attempt, "reply", "")
            transaction.add("PEXPIRE", self._key, HOLD_MS)
            await transaction.commit(self._database)
            return None
        if first.decode() != fingerprint:
            raise Invalid(KEY_REUSED)
        if answer:
            await confirm(self._database, self._key, "reply", answer)
        return bytes(answer)

    @asynccontextmanager
    async def held(self) -> AsyncIterator[None]:
        """Around the writing of a reply whose key was claimed. A failure frees the key for a retry."""
        renewing = asyncio.create_task(self._keep_renewing())
        try:
            yield
        except Exception:
            await self.release()
            raise
        finally:
            renewing.cancel()

    async def renew(self) -> None:
        await self._if_held("PEXPIRE", self._key, HOLD_MS)

    async def release(self) -> None:
        await self._if_held("DEL", self._key)

    def note_size(self, size: int) -> None:
        """In the process that claimed the key, once a worker has kept the answer."""
        kept_bytes.note(self._database, self._namespace, size)

    def keep(self, transaction: Transaction, answer: bytes) -> None:
        lost = Unavailable("The hold on the Idempotency-Key ran out while the reply was being written. Retry.")
        transaction.require(self._key, "attempt", self._attempt, lost)
        transaction.add("HSET", self._key, "reply", answer, "attempt", "")
        transaction.add("PEXPIRE", self._key, IDEMPOTENCY_KEEP_MS)
        transaction.add("ZADD", self._index, round(time.time() * 1000) + IDEMPOTENCY_KEEP_MS, self._key)
        transaction.add("PEXPIRE", self._index, IDEMPOTENCY_KEEP_MS)
        kept_bytes.count(transaction, self._namespace, self._key, len(answer), IDEMPOTENCY_KEEP_MS)

    async def _keep_renewing(self) -> None:
        while True:
            await asyncio.sleep(HOLD_MS / 4000)
            await self.renew()

    async def _if_held(self, *command: str | int) -> None:
        transaction = Transaction()
        transaction.require(self._key, "attempt", self._attempt)
        transaction.add(*command)
        # Without Redis the hold runs out by itself.
        with outlasting("idempotency holds"), suppress(Stale):
            await transaction.commit(self._database)


async def remove_older(database: Database, owner: str, version: str | None) -> None:
    """Ahead of the owner's deletion, which would hold up Redis if it removed a day's answers in its own script.

    The newest go with the owner, so a client that is still retrying gets its answer even if the deletion breaks off.
    """
    index = keys.kept_answers(owner)
    while older := (await database.call("ZRANGE", index, 0, 2 * AT_ONCE - 1))[:-AT_ONCE]:
        names, transaction = [name.decode() for name in older], Transaction()
        transaction.require(owner, "version", version)
        transaction.add("UNLINK", *names)
        transaction.add("ZREM", index, *names)
        await transaction.commit(database)
