"""Holding a request to its user's limits before it takes any of the tenant's."""

from collections import Counter
from contextlib import AbstractContextManager
from functools import partial
from typing import Any

from cachetools import TTLCache

from storystate.api.access import REMEMBER_SECONDS, REMEMBERED_KEYS, Principal
from storystate.contracts.limits import NO_USER_LIMITS, LimitedUser
from storystate.errors import Throttled
from storystate.storage import keys
from storystate.storage.keys import Namespace
from storystate.storage.redis.database import Database, Subscriber
from storystate.storage.tenancy import user_limits
from storystate.storage.tenancy.allowances import RateLimiter

# For one user's tokens in one process: streams, replies, and requests that wait for a worker.
MOST_OPEN_REQUESTS = 100
REFUSALS = (403, 413, 429)


class UserGate:
    def __init__(self, database: Database, tenant_rates: RateLimiter) -> None:
        self._database = database
        self._tenant_rates = tenant_rates
        self._user_rates = RateLimiter(database)
        self._open = Counter[tuple[str, str]]()
        self.forget()

    def forget(self, _announcement: bytes | None = None) -> None:
        # By a namespace, and a user or else a conversation.
        self._known: TTLCache[tuple[str, str | None, str | None], LimitedUser] = TTLCache(
            REMEMBERED_KEYS, REMEMBER_SECONDS
        )

    def following(self, subscriber: Subscriber) -> AbstractContextManager[None]:
        return subscriber.listening(keys.ACCESS_CHANNEL, self.forget)

    async def admit(self, scope: Any, conversation_id: str | None) -> None:
        """Also takes the request from the tenant's rate. `observing` calls the scope's `on_end` with the status."""
        principal: Principal = scope["auth"]
        namespace, rate = principal.caller.namespace, principal.limits.requests_per_second
        limited = await self.limited_user(scope, conversation_id)
        if limited is None:
            await self._tenant_rates.admit(namespace, rate)
            return
        holder = namespace, limited.user
        if principal.is_token and self._open[holder] >= MOST_OPEN_REQUESTS:
            raise Throttled(f"The user has {MOST_OPEN_REQUESTS} requests and streams open, the most. Close some.")
        self._open[holder] += 1
        scope["on_end"] = partial(self._end, holder, None)
        await self._tenant_rates.admit(namespace, rate)
        scope["on_end"] = partial(self._end, holder, rate)

    async def limited_user(self, scope: Any, conversation_id: str | None) -> LimitedUser | None:
        """Whom the request is for, if any limit holds for them. It counts towards their rate, once."""
        limited: LimitedUser | None = scope.get("limited_user")
        if limited is None and (limited := await self._find(scope["auth"], conversation_id)):
            scope["limited_user"] = limited
            if rate := limited.limits.requests_per_second:
                await self._user_rates.admit(scope["auth"].caller.namespace, rate, limited.user)
        return limited

    async def _find(self, principal: Principal, conversation_id: str | None) -> LimitedUser | None:
        caller, user = principal.caller, principal.user
        if not principal.has_limited_users:
            return LimitedUser(user, caller.user_limits) if user is not None and principal.is_token else None
        known, key = self._known, (caller.namespace, user, None if user else conversation_id)
        if (found := known.get(key)) is None:
            namespace = Namespace(caller.namespace)
            if user is not None:
                found = LimitedUser(user, await user_limits.of_user(self._database, namespace, user))
            elif conversation_id is not None and principal.conversation in (None, conversation_id):
                found = await user_limits.of_conversation(self._database, namespace, conversation_id)
            if found is None:
                return None
            known[key] = found
        if found.limits == NO_USER_LIMITS:
            return LimitedUser(found.user, caller.user_limits) if principal.is_token else None
        return LimitedUser(found.user, found.limits.over(caller.user_limits))

    def _end(self, holder: tuple[str, str], tenant_rate: int | None, status: int | None) -> None:
        self._open[holder] -= 1
        if not self._open[holder]:
            del self._open[holder]
        if tenant_rate and status in REFUSALS:
            self._tenant_rates.give_back(holder[0], tenant_rate)
