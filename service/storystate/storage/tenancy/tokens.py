"""Tokens are signed and not stored, so minting one takes no room.

Each user has one signing secret. Removing it ends all of their tokens, and leaves nothing about the user behind.
"""

import asyncio
import hmac
import secrets
import time
from base64 import urlsafe_b64decode, urlsafe_b64encode
from collections.abc import AsyncIterator

import msgspec
from msgspec import Struct

from storystate.contracts.jobs import Caller
from storystate.errors import Invalid
from storystate.storage import keys
from storystate.storage.keys import Namespace
from storystate.storage.redis import indexes
from storystate.storage.redis.confirming import confirm
from storystate.storage.redis.database import Database
from storystate.storage.redis.transaction import Transaction, until_fresh
from storystate.storage.tenancy import tenants

PREFIX = "sst."
# Proxies commonly refuse a header of 8 KiB.
MAX_LENGTH = 6000
# A secret is kept this much longer than its last token, so that most mints write nothing.
SPARE_SECONDS = 24 * 3600
# For each secret that is written. More than one, so that lapsed secrets cannot pile up.
SWEPT_AT_ONCE = 8
# What Redis needs for a secret's key and its place in the index.
OVERHEAD_BYTES = 300


class Grant(Struct, frozen=True, array_like=True):
    """What a token says. Its holder can read this."""

    key: str
    user: str
    expires: float
    characters: frozenset[str] | None
    conversation: str | None


class Signer(Struct, frozen=True):
    user: str
    secret: bytes
    # No token that it has signed outlives this time.
    until: int

    @property
    def size(self) -> int:
        return OVERHEAD_BYTES + 2 * len(self.user.encode())

    def sign(self, grant: str) -> str:
        return f"{PREFIX}{grant}.{_encoded(hmac.digest(self.secret, grant.encode(), 'sha256'))}"


decode_signer = msgspec.json.Decoder(Signer).decode
_decode_grant = msgspec.json.Decoder(Grant).decode


@until_fresh
async def mint(database: Database, caller: Caller, grant: Grant) -> str:
    namespace, encoded = Namespace(caller.namespace), _encoded(msgspec.json.encode(grant))
    root = namespace.signer(grant.user)
    stored = await database.call("HGET", root, "record")
    signer = decode_signer(stored) if stored else Signer(grant.user, secrets.token_bytes(32), 0)
    if len(token := signer.sign(encoded)) > MAX_LENGTH:
        raise Invalid(f"The token would be longer than {MAX_LENGTH:,} characters. Name fewer `characters`, or none.")
    if signer.until < grant.expires:
        await _sweep(database, namespace, but=grant.user)
        transaction = Transaction()
        transaction.require(root, "record", stored)
        tenants.require(transaction, caller.tenant, caller.namespace)
        add(transaction, namespace, Signer(signer.user, signer.secret, int(grant.expires) + SPARE_SECONDS))
        transaction.charge(namespace, 0 if stored else signer.size, caller.limits)
        if not stored:
            transaction.require_room(caller, is_new=True)
        await transaction.commit(database)
    else:
        await confirm(database, root, "record", stored)
    return token


def add(transaction: Transaction, namespace: Namespace, signer: Signer) -> None:
    transaction.add("HSET", namespace.signer(signer.user), "record", msgspec.json.encode(signer))
    transaction.add("ZADD", namespace.signers, signer.until, signer.user)
    transaction.touch(namespace.signer(signer.user))


def claim_of(token: str) -> Grant | None:
    """Not to be believed until `is_genuine` says so."""
    try:
        return _decode_grant(urlsafe_b64decode(token[:MAX_LENGTH].split(".")[1] + "=="))
    except (ValueError, msgspec.DecodeError):
        return None


async def is_genuine(database: Database, namespace: Namespace, user: str, token: str) -> bool:
    stored = await database.call("HGET", namespace.signer(user), "record")
    expected = decode_signer(stored).sign(token.split(".")[1]) if stored else ""
    return hmac.compare_digest(expected.encode(), token.encode())


@until_fresh
async def revoke(database: Database, namespace: Namespace, user: str, *, erasing: bool = False) -> None:
    """Only `erasing` has the append-only file rewritten, which is too much work for each sign-out."""
    if stored := await database.call("HGET", namespace.signer(user), "record"):
        transaction = Transaction()
        _remove(transaction, namespace, stored)
        if erasing:
            transaction.forget(namespace.signer(user))
        transaction.add("PUBLISH", keys.ACCESS_CHANNEL, namespace.signer(user))
        await transaction.commit(database)
    else:
        await confirm(database, namespace.signer(user), "record", None)


def users_with_tokens(database: Database, namespace: Namespace) -> AsyncIterator[list[str]]:
    return indexes.scanned(database, "ZSCAN", namespace.signers)


async def _sweep(database: Database, namespace: Namespace, *, but: str) -> None:
    now = time.time()
    lapsed = await database.call("ZRANGEBYSCORE", namespace.signers, "-inf", now, "LIMIT", 0, SWEPT_AT_ONCE)
    roots = (namespace.signer(user) for user in map(bytes.decode, lapsed) if user != but)
    transaction = Transaction()
    for stored in await asyncio.gather(*(database.call("HGET", root, "record") for root in roots)):
        if stored and decode_signer(stored).until <= now:
            _remove(transaction, namespace, stored)
    if transaction:
        await transaction.commit(database)


def _remove(transaction: Transaction, namespace: Namespace, stored: bytes) -> None:
    signer = decode_signer(stored)
    root = namespace.signer(signer.user)
    transaction.require(root, "record", stored)
    transaction.add("UNLINK", root)
    transaction.add("ZREM", namespace.signers, signer.user)
    transaction.touch(root)
    transaction.charge(namespace, -signer.size)


def _encoded(content: bytes) -> str:
    return urlsafe_b64encode(content).decode().rstrip("=")
