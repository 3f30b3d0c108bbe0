"""Who a key belongs to."""

import hmac
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property

from cachetools import TTLCache

from storystate.contracts.jobs import Caller
from storystate.contracts.limits import Limits
from storystate.contracts.tenants import Role
from storystate.errors import Unauthenticated
from storystate.storage import api_keys, keys, tenants
from storystate.storage.database import Database
from storystate.storage.subscriber import Subscriber
from storystate.storage.tenants import Tenant

# Changes are announced at once. This only bounds how long a missed announcement matters.
REMEMBER_SECONDS = 2
REMEMBERED_KEYS = 10_000


@dataclass(frozen=True)
class Principal:
    role: Role
    tenant: Tenant | None = None
    user: str | None = None
    conversation: str | None = None

    @property
    def is_bound(self) -> bool:
        return self.user is not None or self.conversation is not None

    @cached_property
    def limits(self) -> Limits:
        return self.tenant.limits if self.tenant else Limits()

    @cached_property
    def caller(self) -> Caller:
        assert self.tenant is not None
        return self.tenant.caller(self.user)


class KeyRing:
    def __init__(self, database: Database, admin_key: str | None) -> None:
        self._database = database
        self._admin_hash = api_keys.hash_of(admin_key) if admin_key else ""
        self.forget()

    def forget(self, _announcement: bytes | None = None) -> None:
        self._known: TTLCache[str, Principal] = TTLCache(REMEMBERED_KEYS, REMEMBER_SECONDS)

    @contextmanager
    def following(self, subscriber: Subscriber) -> Iterator[None]:
        with subscriber.listening(keys.ACCESS_CHANNEL, self.forget):
            yield

    async def identify(self, authorization: str | None) -> Principal:
        scheme, _, secret = (authorization or "").partition(" ")
        if scheme.lower() != "bearer" or not secret.strip():
            raise Unauthenticated("Send a key in the header `Authorization: Bearer KEY`.")
        secret_hash = api_keys.hash_of(secret.strip())
        if hmac.compare_digest(secret_hash, self._admin_hash):
            return Principal(Role.OPERATOR)
        # A lookup that overlaps a revocation lands in the cache that was just thrown away.
        known = self._known
        try:
            return known[secret_hash]
        except KeyError:
            principal = known[secret_hash] = await self._look_up(secret_hash)
            return principal

    async def _look_up(self, secret_hash: str) -> Principal:
        key = await api_keys.find_by_hash(self._database, secret_hash)
        tenant = await tenants.find(self._database, key.tenant) if key and key.tenant else None
        if key is None or key.namespace != (tenant.namespace if tenant else None):
            raise Unauthenticated("The key is unknown or was revoked. Ask for a new one.")
        return Principal(key.role, tenant, key.user, key.conversation)
