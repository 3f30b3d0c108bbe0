"""Who a key or a token belongs to, and the one check that every route passes.

A route names its roles in `opt`, or it cannot be called.
"""

import asyncio
import hmac
import math
import time
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from cachetools import LRUCache, TTLCache
from msgspec.structs import replace

from storystate.contracts.jobs import Caller
from storystate.contracts.limits import Limits
from storystate.contracts.tenants import Role
from storystate.errors import Forbidden, Invalid, NotFound, Unauthenticated, Unavailable
from storystate.storage import keys
from storystate.storage.redis.database import Database, Subscriber
from storystate.storage.state.conversation import Conversation
from storystate.storage.tenancy import api_keys, tenants, tokens, user_limits
from storystate.storage.tenancy.api_keys import ApiKey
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
    # Those that a token is bound to. None allows all.
    characters: frozenset[str] | None = None
    key_id: str | None = None
    expires: float = math.inf
    # Whether any of the tenant's users has limits of their own. If not, no request need look for them.
    has_limited_users: bool = False

    @property
    def is_token(self) -> bool:
        return self.role is Role.TOKEN

    @property
    def is_bound(self) -> bool:
        return self.user is not None or self.conversation is not None

    @property
    def speaks_for_the_site(self) -> bool:
        """An author's key, or that of a frontend's server which was trusted with more than playing."""
        return self.role is Role.AUTHOR or (self.manage and not self.is_bound)

    @cached_property
    def own_conversations(self) -> set[str]:
        """Those that have passed `check_binding` in the moments for which a principal is remembered."""
        return set()

    @cached_property
    def limits(self) -> Limits:
        return self.tenant.limits if self.tenant else Limits()

    @cached_property
    def caller(self) -> Caller:
        assert self.tenant is not None
        caller = self.tenant.caller(self.user, for_token=self.is_token)
        return replace(
            caller, by_token=self.is_token, characters=self.characters, has_limited_users=self.has_limited_users
        )


class KeyRing:
    def __init__(self, database: Database, admin_key: str | None) -> None:
        self._database = database
        self._admin_hash = api_keys.hash_of(admin_key) if admin_key else ""
        # By a secret's hash, and never forgotten on purpose: it grants nothing.
        self._last_namespaces: LRUCache[str, str] = LRUCache(REMEMBERED_KEYS)
        self.forget()

    def forget(self, _announcement: bytes | None = None) -> None:
        # By a secret's hash.
        self._known: TTLCache[str, Principal] = TTLCache(REMEMBERED_KEYS, REMEMBER_SECONDS)
        # By a key's id.
        self._minters: TTLCache[str, Principal] = TTLCache(REMEMBERED_KEYS, REMEMBER_SECONDS)

    def following(self, subscriber: Subscriber) -> AbstractContextManager[None]:
        return subscriber.listening(keys.ACCESS_CHANNEL, self.forget)

    async def identify(self, authorization: str | None) -> Principal:
        scheme, _, secret = (authorization or "").partition(" ")
        if scheme.lower() != "bearer" or not (secret := secret.strip()):
            raise Unauthenticated("Send a key in the header `Authorization: Bearer KEY`.")
        secret_hash = api_keys.hash_of(secret)
        if hmac.compare_digest(secret_hash, self._admin_hash):
            return Principal(Role.OPERATOR)
        # A lookup that overlaps a revocation lands in the cache that was just thrown away.
        known = self._known
        try:
            principal = known[secret_hash]
        except KeyError:
            is_token = secret.startswith(tokens.PREFIX)
            principal = known[secret_hash] = await (self._verify(secret) if is_token else self._look_up(secret_hash))
            if principal.tenant:
                self._last_namespaces[secret_hash] = principal.tenant.namespace
        if principal.expires <= time.time():
            raise Unauthenticated(f"The {'token' if principal.is_token else 'key'} has expired. Ask for a new one.")
        return principal

    def guess_tenant(self, authorization: bytes) -> str:
        """Without waiting, and for taking turns only. A credential that is not remembered stands for itself."""
        secret_hash = _hash_in(authorization.decode("latin-1"))
        principal = self._known.get(secret_hash)
        return principal.tenant.namespace if principal and principal.tenant else secret_hash

    def last_namespace(self, authorization: str) -> str | None:
        """Whose the credential was when it was last checked. Only for counting the requests of an outage."""
        return self._last_namespaces.get(_hash_in(authorization))

    async def _look_up(self, secret_hash: str) -> Principal:
        if principal := await self._holder_of(await api_keys.find_by_hash(self._database, secret_hash)):
            return principal
        raise Unauthenticated("The key is unknown or was revoked. Ask for a new one.")

    async def _verify(self, token: str) -> Principal:
        grant = tokens.claim_of(token)
        minter = await self._minter(grant.key) if grant else None
        if not (
            grant
            and minter
            and minter.tenant
            and await tokens.is_genuine(self._database, keys.Namespace(minter.tenant.namespace), grant.user, token)
        ):
            raise Unauthenticated("The token is unknown or has ended. Ask for a new one.")
        return Principal(
            Role.TOKEN,
            minter.tenant,
            grant.user,
            grant.conversation,
            characters=grant.characters,
            expires=grant.expires,
            has_limited_users=minter.has_limited_users,
        )

    async def _minter(self, key_id: str) -> Principal | None:
        minters = self._minters
        minter = minters.get(key_id)
        if minter is None and (minter := await self._holder_of(await api_keys.find(self._database, key_id))):
            minters[key_id] = minter
        return minter

    async def _holder_of(self, key: ApiKey | None) -> Principal | None:
        tenant, limited = None, False
        if key and key.tenant and key.namespace:
            tenant, limited = await asyncio.gather(
                tenants.find(self._database, key.tenant),
                user_limits.exist_in(self._database, keys.Namespace(key.namespace)),
            )
        if key is None or key.namespace != (tenant.namespace if tenant else None):
            return None
        expires = key.expires.timestamp() if key.expires else math.inf
        return Principal(
            key.role,
            tenant,
            key.user,
            key.conversation,
            key.manage,
            key_id=key.id,
            expires=expires,
            has_limited_users=limited,
        )


def _hash_in(authorization: str) -> str:
    return api_keys.hash_of(authorization.partition(" ")[2].strip())


def _for(*roles: Role) -> dict[str, Any]:
    return {"roles": roles}


PUBLIC = _for()
OPERATOR = _for(Role.OPERATOR)
MONITOR = _for(Role.OPERATOR, Role.MONITOR)
# The operator names the tenant. Such a route must show no story.
AUTHOR_OR_OPERATOR = _for(Role.OPERATOR, Role.AUTHOR)
AUTHOR = _for(Role.AUTHOR)
PLAYER = _for(Role.AUTHOR, Role.PLAYER)
# What such a route answers must be fit for an end user.
END_USER = _for(Role.AUTHOR, Role.PLAYER, Role.TOKEN)
# Of the player keys, only those that were made with `manage`.
MANAGER = END_USER | {"manage": True}
ANY_KEY = _for(*Role)


async def guard(request: Any) -> None:
    # Litestar adds the OPTIONS handlers itself, and they only list methods.
    scope = request.scope
    if scope["method"] == "OPTIONS" or not (roles := scope["route_handler"].opt["roles"]):
        return
    services, authorization = request.services, request.header(b"authorization")
    try:
        principal = scope["auth"] = await services.key_ring.identify(authorization)
    except Unavailable:
        scope["presumed_namespace"] = services.key_ring.last_namespace(authorization)
        raise
    # Deleting always works, past any limit.
    if (tenant := principal.tenant) and scope["method"] != "DELETE":
        services.rooms.enter(scope, tenant.namespace)
        if principal.is_token or principal.has_limited_users:
            await services.user_gate.admit(scope, request.path_params.get("conversation_id"))
        else:
            await services.rate_limiter.admit(tenant.namespace, tenant.limits.requests_per_second)
    if principal.role not in roles:
        yours = "a token" if principal.is_token else principal.role
        needed = " or ".join(role for role in roles if role is not Role.TOKEN)
        raise Forbidden(f"This needs a key with the role {needed}, and yours is {yours}.")
    if principal.role is Role.PLAYER and not principal.manage and "manage" in scope["route_handler"].opt:
        raise Forbidden("This needs an author key, a token, or a player key that was made with `manage`.")
    if b"%2" in scope["raw_path"]:
        _check_slashes(scope["raw_path"], scope["path_template"])
    if principal.is_token and (character_id := request.path_params.get("character_id")) is not None:
        principal.caller.check_character(character_id)
    if principal.is_bound and (conversation_id := request.path_params.get("conversation_id")) is not None:
        await check_binding(request, conversation_id)


def _check_slashes(raw_path: bytes, template: str) -> None:
    """Routing sees the decoded path, where the id `a%2Fhead` would name the head of the conversation `a`."""
    # A file's path and a model's name come last, and may have slashes.
    with_ids = template.removesuffix("/{path}").removesuffix("/{model}")
    if any(b"%2f" in segment.lower() for segment in raw_path.split(b"/")[: with_ids.count("/") + 1]):
        raise Invalid("An id in the URL has a slash (%2F), which no id may have. Check the id.")


async def check_binding(request: Any, conversation_id: str) -> None:
    """To a bound key, the conversations outside its binding do not exist."""
    principal = request.auth
    if principal.conversation not in (None, conversation_id):
        raise NotFound.named("conversation", conversation_id)
    if principal.user is None:
        return
    # Opening a conversation checks it again, but a kept answer is given without that.
    if conversation_id in principal.own_conversations and request.header(b"idempotency-key") is None:
        return
    conversation = await Conversation.peek(request.database, principal.caller, conversation_id)
    if conversation is not None:
        if not conversation.record.is_open_to(principal.caller):
            raise NotFound.named("conversation", conversation_id)
        principal.own_conversations.add(conversation_id)
        if request.method == "GET" and not conversation.is_archived:
            request.keep(conversation)
