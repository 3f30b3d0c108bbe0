import secrets
from collections.abc import AsyncIterator, Callable
from datetime import UTC, datetime
from functools import partial
from typing import Any, TypeVar

import msgspec
from msgspec import UNSET, Struct

from storystate.contracts.etags import check_if_match, etag_of
from storystate.contracts.jobs import Caller
from storystate.contracts.limits import (
    FOR_TOKENS,
    NO_USER_LIMITS,
    LaterLimits,
    Limits,
    UserLimits,
    usual_for_memory,
    usual_for_tokens,
)
from storystate.contracts.tenants import Moderation, ModerationView, Provider, ProviderView, TenantChange, TenantView
from storystate.errors import Conflict, Invalid, NotFound
from storystate.storage import keys
from storystate.storage.redis import indexes
from storystate.storage.redis.database import Database
from storystate.storage.redis.format import FORMAT_VERSION
from storystate.storage.redis.transaction import Transaction, until_fresh
from storystate.storage.tenancy import url_secrets

_FOR_TOKENS = {FOR_TOKENS + name for name in UserLimits.__struct_fields__}

L = TypeVar("L", Limits, LaterLimits, UserLimits)
E = TypeVar("E", Provider, Moderation)


class Tenant(Struct, kw_only=True):
    format: int = FORMAT_VERSION
    id: str
    namespace: str = msgspec.field(default_factory=lambda: secrets.token_hex(8))
    created: datetime = msgspec.field(default_factory=lambda: datetime.now(UTC))
    limits: Limits = Limits()
    provider: Provider | None = None
    # The models that the tenant may ask for. None allows any.
    models: list[str] | None = None
    # The `user_` limits that were set. They stand apart, since the first release refuses unknown `limits`.
    user_limits: UserLimits = NO_USER_LIMITS
    later_limits: LaterLimits = LaterLimits()
    moderation: Moderation | None = None
    # False if the first release wrote the record last, until a census has made sure that the usual limits suit it.
    is_weighed: bool = False

    @property
    def all_later_limits(self) -> LaterLimits:
        return self.later_limits.over(usual_for_memory(self.limits))

    @property
    def later_limits_in_force(self) -> LaterLimits:
        return self.all_later_limits if self.is_weighed else self.later_limits

    @property
    def limits_for_tokens(self) -> UserLimits:
        return self.user_limits.over(usual_for_tokens(self.limits))

    @property
    def etag(self) -> str:
        return etag_of(msgspec.json.encode(self))

    def caller(self, user: str | None = None, *, for_token: bool = False) -> Caller:
        defaults = self.limits_for_tokens if for_token else NO_USER_LIMITS
        later = self.later_limits_in_force
        return Caller(self.id, self.namespace, self.limits, user, user_limits=defaults, later_limits=later)

    def view(self) -> TenantView:
        provider = None
        if own := self.provider:
            options = own.context_tokens, own.tracking, own.one_system_message
            provider = ProviderView(url_secrets.hide(own.url), own.model, bool(own.key), *options)
        limits = msgspec.structs.asdict(self.limits) | msgspec.structs.asdict(self.all_later_limits)
        limits |= {FOR_TOKENS + name: limit for name, limit in msgspec.structs.asdict(self.limits_for_tokens).items()}
        its = self.moderation
        moderation = ModerationView(url_secrets.hide(its.url), its.model, bool(its.key), its.on_error) if its else None
        return TenantView(self.id, self.created, limits, provider, self.models, moderation)


decode_tenant = msgspec.json.Decoder(Tenant).decode


def add(transaction: Transaction, tenant: Tenant) -> None:
    root = keys.tenant(tenant.id)
    taken = Conflict(f"The tenant {tenant.id!r} exists. Choose another id, or POST /v1/keys for a new key to it.")
    transaction.require(root, "record", None, taken)
    transaction.add("HSET", root, "record", msgspec.json.encode(tenant), "namespace", tenant.namespace)
    transaction.add("ZADD", keys.TENANTS, 0, tenant.id)
    transaction.touch(root)


def require(transaction: Transaction, tenant_id: str, namespace: str) -> None:
    """Refuse if the tenant has been deleted, even if another has its id by now."""
    transaction.require(keys.tenant(tenant_id), "namespace", namespace, NotFound.named("tenant", tenant_id))


async def find(database: Database, tenant_id: str) -> Tenant | None:
    stored = await database.call("HGET", keys.tenant(tenant_id), "record")
    return None if stored is None else decode_tenant(stored)


async def get(database: Database, tenant_id: str) -> Tenant:
    if tenant := await find(database, tenant_id):
        return tenant
    raise NotFound.named("tenant", tenant_id)


async def page(database: Database, after: str | None, limit: int) -> tuple[list[Tenant], str | None]:
    ids, end = await indexes.page(database, keys.TENANTS, after, limit)
    return list(map(decode_tenant, await indexes.records(database, map(keys.tenant, ids)))), end


async def each(database: Database) -> AsyncIterator[Tenant]:
    async for ids in indexes.pages(database, keys.TENANTS):
        for stored in await indexes.records(database, map(keys.tenant, ids)):
            yield decode_tenant(stored)


async def update(database: Database, tenant_id: str, change: TenantChange, if_match: str | None = None) -> Tenant:
    return await amend(database, tenant_id, partial(_apply, change, if_match))


def _apply(change: TenantChange, if_match: str | None, tenant: Tenant) -> None:
    check_if_match(if_match, "The tenant", tenant.etag)
    rest = dict(change.limits)
    for_tokens = {name.removeprefix(FOR_TOKENS): rest.pop(name) for name in _FOR_TOKENS if name in rest}
    later = {name: rest.pop(name) for name in LaterLimits.__struct_fields__ if name in rest}
    tenant.limits, tenant.later_limits = _merged(tenant.limits, rest), _merged(tenant.later_limits, later)
    tenant.user_limits = _merged(tenant.user_limits, for_tokens, FOR_TOKENS)
    if change.provider is not UNSET:
        tenant.provider = _with_secrets(change.provider, tenant.provider)
    if change.models is not UNSET:
        tenant.models = change.models
    if change.moderation is not UNSET:
        tenant.moderation = _with_secrets(change.moderation, tenant.moderation)


def _with_secrets(given: E | None, saved: E | None) -> E | None:
    """So that what GET gave can be sent back."""
    return given and msgspec.structs.replace(given, url=url_secrets.restore(given.url, saved.url if saved else None))


@until_fresh
async def amend(database: Database, tenant_id: str, change: Callable[[Tenant], None]) -> Tenant:
    root = keys.tenant(tenant_id)
    stored = await database.call("HGET", root, "record")
    if stored is None:
        raise NotFound.named("tenant", tenant_id)
    change(tenant := decode_tenant(stored))
    transaction = Transaction()
    transaction.require(root, "record", stored)
    # A full Redis lets a script go on if its first write frees memory, and the operator must be able to lower limits.
    transaction.add("HDEL", root, "record")
    transaction.add("HSET", root, "record", msgspec.json.encode(tenant))
    transaction.touch(root)
    transaction.add("PUBLISH", keys.ACCESS_CHANNEL, "")
    await transaction.commit(database)
    return tenant


def _merged(limits: L, changes: dict[str, Any], prefix: str = "") -> L:
    merged = msgspec.to_builtins(limits) | changes
    try:
        return msgspec.convert({name: value for name, value in merged.items() if value is not None}, type(limits))
    except msgspec.ValidationError as error:
        fault = str(error).replace("$.", f"$.{prefix}")
        raise Invalid(f"The limits are wrong: {fault}. GET the tenant to see every limit.") from None
