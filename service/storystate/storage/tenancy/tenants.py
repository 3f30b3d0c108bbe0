import secrets
from datetime import UTC, datetime

import msgspec
from msgspec import UNSET, Struct

from storystate.contracts.jobs import Caller
from storystate.contracts.limits import Limits
from storystate.contracts.tenants import Provider, ProviderView, TenantChange, TenantView
from storystate.errors import Conflict, Invalid, NotFound
from storystate.storage import keys
from storystate.storage.redis import indexes
from storystate.storage.redis.database import Database
from storystate.storage.redis.format import FORMAT_VERSION
from storystate.storage.redis.transaction import Transaction, until_fresh


class Tenant(Struct, kw_only=True):
    format: int = FORMAT_VERSION
    id: str
    namespace: str = msgspec.field(default_factory=lambda: secrets.token_hex(8))
    created: datetime = msgspec.field(default_factory=lambda: datetime.now(UTC))
    limits: Limits = Limits()
    provider: Provider | None = None
    # The models that the tenant may ask for. None allows any.
    models: list[str] | None = None

    def caller(self, user: str | None = None) -> Caller:
        return Caller(self.id, self.namespace, self.limits, user)

    def view(self) -> TenantView:
        provider = None
        if own := self.provider:
            options = own.context_tokens, own.tracking, own.one_system_message
            provider = ProviderView(own.url, own.model, bool(own.key), *options)
        return TenantView(self.id, self.created, msgspec.structs.asdict(self.limits), provider, self.models)


decode_tenant = msgspec.json.Decoder(Tenant).decode


def add(transaction: Transaction, tenant: Tenant) -> None:
    root = keys.tenant(tenant.id)
    taken = Conflict(f"The tenant {tenant.id!r} exists. Choose another id, or POST /v1/keys for a new key to it.")
    transaction.require(root, "record", None, taken)
    transaction.add("HSET", root, "record", msgspec.json.encode(tenant), "namespace", tenant.namespace)
    transaction.add("ZADD", keys.TENANTS, 0, tenant.id)
    transaction.touch(root)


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


@until_fresh
async def update(database: Database, tenant_id: str, change: TenantChange) -> Tenant:
    root = keys.tenant(tenant_id)
    stored = await database.call("HGET", root, "record")
    if stored is None:
        raise NotFound.named("tenant", tenant_id)
    tenant = decode_tenant(stored)
    tenant.limits = _merged(tenant.limits, change)
    if change.provider is not UNSET:
        tenant.provider = change.provider
    if change.models is not UNSET:
        tenant.models = change.models
    transaction = Transaction()
    transaction.require(root, "record", stored)
    transaction.add("HSET", root, "record", msgspec.json.encode(tenant))
    transaction.touch(root)
    transaction.add("PUBLISH", keys.ACCESS_CHANNEL, "")
    await transaction.commit(database)
    return tenant


def _merged(limits: Limits, change: TenantChange) -> Limits:
    merged = msgspec.to_builtins(limits) | change.limits
    try:
        return msgspec.convert({name: value for name, value in merged.items() if value is not None}, Limits)
    except msgspec.ValidationError as error:
        raise Invalid(f"The limits are wrong: {error}. GET the tenant to see every limit.") from None
