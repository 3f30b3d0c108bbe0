"""The share of a tenant's queue, and of its kept answers, that one user's tokens may take."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from weakref import WeakValueDictionary

from storystate.contracts.jobs import Answer, Caller
from storystate.contracts.limits import LARGEST_COUNT, user_limit_named
from storystate.errors import Throttled, Unavailable
from storystate.storage import keys
from storystate.storage.keys import Namespace
from storystate.storage.redis.database import Database
from storystate.storage.redis.kept_bytes import KEY_BYTES
from storystate.storage.tenancy import allowances, user_limits

SHARE = 4


class Shares:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._places = WeakValueDictionary[tuple[str, str, bool], asyncio.Semaphore]()

    async def submit(
        self,
        caller: Caller,
        owner: str,
        submit: Callable[[str | None], Awaitable[Answer]],
        key: str | None,
        *,
        deletes: bool,
    ) -> Answer:
        """A job past the share waits in this process. `submit` gets the Idempotency-Key to use."""
        assert caller.user is not None
        user, namespace, limits = caller.user, Namespace(caller.namespace), caller.limits
        places = min(limits.concurrent_jobs, limits.queued_jobs, limits.concurrent_sandboxes) // SHARE or 1
        async with self._places.setdefault((namespace.name, user, deletes), asyncio.Semaphore(places)):
            if key is None:
                return await submit(None)
            is_retry, has_enough = await asyncio.gather(self._is_kept(owner, key), self._has_kept_enough(caller, user))
            if is_retry:
                return await submit(key)
            if has_enough and deletes:
                return await submit(None)
            if has_enough:
                raise Throttled(
                    "The answers kept for the user's Idempotency-Keys in a day have reached the size that they "
                    f"may store ({user_limit_named('stored_bytes')}). Leave the header out."
                )
            answer = await submit(key)
            if answer.is_final:
                with suppress(Unavailable):
                    await allowances.count_kept_bytes(self._database, namespace, user, KEY_BYTES + len(answer.body))
            return answer

    async def _is_kept(self, owner: str, key: str) -> bool:
        """A retry takes no more room, and without its key it would apply twice."""
        return bool(await self._database.call("EXISTS", keys.kept_answer(owner, keys.digest(key))))

    async def _has_kept_enough(self, caller: Caller, user: str) -> bool:
        namespace = Namespace(caller.namespace)
        kept, own = await asyncio.gather(
            allowances.bytes_kept_for(self._database, namespace, user),
            user_limits.of_user(self._database, namespace, user),
        )
        most = own.over(caller.user_limits).stored_bytes or caller.limits.stored_bytes
        tenants = min(caller.limits.kept_reply_bytes_per_day, caller.later_limits.kept_bytes or LARGEST_COUNT)
        return kept >= min(most, tenants // SHARE)
