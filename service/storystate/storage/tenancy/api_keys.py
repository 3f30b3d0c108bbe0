"""API keys. Only a hash is stored; the secrets are random, so a fast hash is enough."""

import hashlib
import hmac
import secrets
from datetime import UTC, datetime, timedelta

import msgspec
from msgspec import Struct

from storystate.contracts.jobs import Caller
from storystate.contracts.tenants import IssuedKey, KeyView, Role
from storystate.storage import keys
from storystate.storage.redis import indexes
from storystate.storage.redis.database import Database
from storystate.storage.redis.transaction import Transaction
from storystate.storage.tenancy import tenants
from storystate.storage.tenancy.tenants import Tenant

ID_LENGTH = 16


class ApiKey(Struct, kw_only=True):
    hash: str
    role: Role
    # Both are None for a monitor key.
    tenant: str | None
    namespace: str | None
    user: str | None = None
    conversation: str | None = None
    manage: bool = False
    name: str | None = None
    expires: datetime | None = None
    created: datetime = msgspec.field(default_factory=lambda: datetime.now(UTC))

    @property
    def id(self) -> str:
        return self.hash[:ID_LENGTH]

    def view(self) -> KeyView:
        return KeyView(
            self.id, self.role, self.user, self.conversation, self.created, self.manage, self.name, self.expires
        )


decode_key = msgspec.json.Decoder(ApiKey).decode


def hash_of(secret: str) -> str:
    return hashlib.sha256(secret.encode()).hexdigest()


def issue(
    transaction: Transaction,
    tenant: Tenant | None,
    role: Role,
    user: str | None = None,
    conversation: str | None = None,
    *,
    manage: bool = False,
    name: str | None = None,
    expires_in: int | None = None,
) -> IssuedKey:
    secret = f"ss_{secrets.token_urlsafe(32)}"
    key = ApiKey(
        hash=hash_of(secret),
        role=role,
        tenant=tenant.id if tenant else None,
        namespace=tenant.namespace if tenant else None,
        user=user,
        conversation=conversation,
        manage=manage,
        name=name,
        expires=None if expires_in is None else datetime.now(UTC) + timedelta(seconds=expires_in),
    )
    add(transaction, key)
    return IssuedKey(key.id, secret, key.expires)


def add(transaction: Transaction, key: ApiKey) -> None:
    transaction.add("HSET", keys.api_key(key.id), "record", msgspec.json.encode(key))
    transaction.touch(keys.api_key(key.id))
    for index in indexes_of(key):
        transaction.add("ZADD", index, 0, key.id)
    _weigh(transaction, key)


async def create(
    database: Database,
    tenant: Tenant | None,
    role: Role,
    user: str | None,
    conversation: str | None,
    *,
    manage: bool = False,
    name: str | None = None,
    expires_in: int | None = None,
    by: Caller | None = None,
) -> IssuedKey:
    """The operator, who is no caller, can make a key for a tenant to delete with, however little room is left."""
    transaction = Transaction()
    if by is not None:
        transaction.require_room(by, is_new=True)
    else:
        # A full Redis lets a script go on if its first write is of a kind that frees memory.
        transaction.add("ZREM", index_of(tenant.namespace if tenant else None), "")
    if tenant is not None:
        tenants.require(transaction, tenant.id, tenant.namespace)
    issued = issue(transaction, tenant, role, user, conversation, manage=manage, name=name, expires_in=expires_in)
    await transaction.commit(database)
    return issued


async def find(database: Database, key_id: str) -> ApiKey | None:
    stored = await database.call("HGET", keys.api_key(key_id), "record")
    return None if stored is None else decode_key(stored)


async def find_by_hash(database: Database, secret_hash: str) -> ApiKey | None:
    key = await find(database, secret_hash[:ID_LENGTH])
    return key if key and hmac.compare_digest(key.hash, secret_hash) else None


async def page(
    database: Database, namespace: str | None, after: str | None, limit: int
) -> tuple[list[ApiKey], str | None]:
    ids, end = await indexes.page(database, index_of(namespace), after, limit)
    return list(map(decode_key, await indexes.records(database, map(keys.api_key, ids)))), end


async def revoke(database: Database, key: ApiKey) -> None:
    transaction = Transaction()
    transaction.add("UNLINK", keys.api_key(key.id))
    transaction.forget(keys.api_key(key.id))
    for index in indexes_of(key):
        transaction.add("ZREM", index, key.id)
    _weigh(transaction, key)
    transaction.add("PUBLISH", keys.ACCESS_CHANNEL, "")
    await transaction.commit(database)


def indexes_of(key: ApiKey) -> list[str]:
    found = [index_of(key.namespace)]
    if key.namespace and key.user:
        found.append(keys.Namespace(key.namespace).user(key.user).api_keys)
    if key.namespace and key.conversation:
        found.append(keys.Namespace(key.namespace).conversation(key.conversation).api_keys)
    return found


def _weigh(transaction: Transaction, key: ApiKey) -> None:
    if key.namespace is not None:
        transaction.weigh(keys.api_key(key.id), keys.Namespace(key.namespace))


def index_of(namespace: str | None) -> str:
    return keys.MONITOR_KEYS if namespace is None else keys.Namespace(namespace).api_keys
