"""Who a key belongs to, and the one check that every route passes.

A route names its roles in `opt`, or it cannot be called.
"""

import hmac
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from cachetools import TTLCache

from storystate.contracts.jobs import Caller
from storystate.contracts.limits import Limits
from storystate.contracts.tenants import Role
from storystate.errors import Forbidden, Invalid, NotFound, Unauthenticated
from storystate.storage import keys
from storystate.storage.redis.database import Database, Subscriber
from storystate.storage.state.conversation import Conversation
from storystate.storage.tenancy import api_keys, tenants
from storystate.storage.tenancy.tenants import Tenant

# Changes are announced at once. This only bounds how long a missed announcement matters.
REMEMBER_SECONDS = 2
REMEMBERED_KEYS = 10_000


@dataclass(frozen=True)
class Principal:
    role: Role
    tenant: Tenant | None = None
    user: str | None = None
    conversation: str | None = None
    manage: bool = False

    @property
    def is_bound(self) -> bool:
        return self.user is not None or self.conversation is not None

    @property
    def speaks_for_the_site(self) -> bool:
        """An author's key, or that of a frontend's server which was trusted with more than playing."""
        return self.role is Role.AUTHOR or (self.manage and not self.is_bound)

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
        return Principal(key.role, tenant, key.user, key.conversation, key.manage)


def _for(*roles: Role) -> dict[str, Any]:
    return {"roles": roles}


PUBLIC = _for()
OPERATOR = _for(Role.OPERATOR)
MONITOR = _for(Role.OPERATOR, Role.MONITOR)
KEY_MAKER = _for(Role.OPERATOR, Role.AUTHOR)
AUTHOR = _for(Role.AUTHOR)
PLAYER = _for(Role.AUTHOR, Role.PLAYER)
ANY_KEY = _for(*Role)


async def guard(request: Any) -> None:
    # Litestar adds the OPTIONS handlers itself, and they only list methods.
    scope = request.scope
    if scope["method"] == "OPTIONS" or not (roles := scope["route_handler"].opt["roles"]):
        return
    services = request.services
    principal = scope["auth"] = await services.key_ring.identify(request.header(b"authorization"))
    # Deleting always works, past any limit.
    if (tenant := principal.tenant) and scope["method"] != "DELETE":
        await services.rate_limiter.admit(tenant.namespace, tenant.limits.requests_per_second)
    if principal.role not in roles:
        raise Forbidden(f"This needs a key with the role {' or '.join(roles)}, and yours is {principal.role}.")
    if b"%2" in scope["raw_path"]:
        _check_slashes(scope["raw_path"], scope["path_template"])
    if principal.is_bound and (conversation_id := request.path_params.get("conversation_id")) is not None:
        await check_binding(request, conversation_id)


def _check_slashes(raw_path: bytes, template: str) -> None:
    """Routing sees the decoded path, where the id `a%2Fhead` would name the head of the conversation `a`."""
    before_file_path = raw_path.split(b"/")[: template.removesuffix("/{path}").count("/") + 1]
    if any(b"%2f" in segment.lower() for segment in before_file_path):
        raise Invalid("An id in the URL has a slash (%2F), which no id may have. Check the id.")


async def check_binding(request: Any, conversation_id: str) -> None:
    """To a bound key, the conversations outside its binding do not exist."""
    principal = request.auth
    if principal.conversation not in (None, conversation_id):
        raise NotFound.named("conversation", conversation_id)
    if principal.user is not None:
        conversation = await Conversation.find(request.database, principal.caller, conversation_id)
        if conversation is not None and conversation.record.user != principal.user:
            raise NotFound.named("conversation", conversation_id)
