"""Deleting. What an owner holds goes first and the owner last, so an interrupted deletion can be repeated.

A cluster's failover can lose an owner and leave its name on a list in another partition. Such a name is removed too, or
the list would never be empty.
"""

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial
from typing import get_args

from storystate.contracts.jobs import Answer
from storystate.contracts.usage import Grouping
from storystate.errors import NotFound
from storystate.storage import keys
from storystate.storage.keys import Namespace
from storystate.storage.queue import agenda, kept_answers
from storystate.storage.queue.jobs import JobQueue
from storystate.storage.redis import indexes
from storystate.storage.redis.database import Database
from storystate.storage.redis.transaction import Transaction, until_fresh
from storystate.storage.state import stubs
from storystate.storage.state.record import ConversationRecord, indexes_of, playing_indexes, unlist_as_awake
from storystate.storage.state.shared_state import decode_shared_record
from storystate.storage.tenancy import api_keys, tenants, tokens, usage, user_limits
from storystate.storage.tenancy.characters import decode_character
from storystate.storage.tenancy.tenants import Tenant

ERASED = Answer.failure(NotFound("The conversation was erased with its user, and this request had no effect."))
DELETED = Answer.failure(NotFound("The conversation was deleted with its character, and this request had no effect."))


def remove_conversation(transaction: Transaction, namespace: Namespace, record: ConversationRecord) -> None:
    conversation = namespace.conversation(record.id)
    transaction.require(conversation.root, "version", record.version)
    transaction.add("UNLINK", *conversation.all())
    if isinstance(record, stubs.ArchivedRecord):
        stubs.remove(transaction, conversation.root)
    unlist_as_awake(transaction, conversation.root)
    transaction.forget(conversation.root)
    transaction.unlink_listed(keys.kept_answers(conversation.root))
    agenda.RUNS.remove_listed(transaction, keys.open_runs(conversation.root))
    for index in indexes_of(namespace, record):
        transaction.add("ZREM", index, record.id)
        transaction.add("ZREM", keys.by_recency(index), record.id)
    for index in playing_indexes(namespace, record):
        transaction.add("ZREM", index, record.id)
    transaction.charge(namespace, -record.bytes)
    user_limits.charge(transaction, namespace, record.user, -record.bytes, None)
    transaction.add("PUBLISH", conversation.events, "")


@until_fresh
async def delete_conversation(database: Database, namespace: Namespace, index: str, conversation_id: str) -> None:
    """Only if it belongs in `index`: since that was read, the id may have gone to someone else's conversation."""
    root, transaction = namespace.conversation(conversation_id).root, Transaction()
    record = await stubs.find_record(database, root)
    if record and index in indexes_of(namespace, record):
        await kept_answers.remove_older(database, root, record.version)
        remove_conversation(transaction, namespace, record)
    else:
        transaction.require(root, "version", record.version if record else None)
        transaction.add("ZREM", index, conversation_id, where=root)
    await transaction.commit(database)


@until_fresh
async def delete_shared_state(database: Database, namespace: Namespace, character_id: str, user: str) -> None:
    shelf, transaction = namespace.shared(character_id, user), Transaction()
    stored = await database.call("HGET", shelf.owner, "record")
    transaction.require(shelf.owner, "record", stored)
    if stored:
        transaction.add("UNLINK", shelf.owner, shelf.values, shelf.order, keys.reservation(shelf.owner))
        transaction.forget(shelf.owner)
        transaction.charge(namespace, size := -decode_shared_record(stored).bytes)
        user_limits.charge(transaction, namespace, user, size, None)
    transaction.add("ZREM", namespace.character(character_id).users, user)
    transaction.add("ZREM", namespace.user(user).characters, character_id)
    await transaction.commit(database)


@until_fresh
async def delete_character(database: Database, namespace: Namespace, character_id: str) -> None:
    character = namespace.character(character_id)
    async for ids in indexes.pages(database, character.conversations):
        await _delete_with_jobs(database, namespace, character.conversations, ids, DELETED)
    await _each(database, character.users, partial(delete_shared_state, database, namespace, character_id))
    if stored := await database.call("HGET", character.root, "record"):
        record = decode_character(stored)
        await kept_answers.remove_older(database, character.root, record.version)
        transaction = Transaction()
        transaction.require(character.root, "version", record.version)
        transaction.require_gone(character.conversations)
        transaction.require_gone(character.users)
        transaction.add("UNLINK", keys.by_recency(character.conversations))
        transaction.add("UNLINK", character.root, character.blobs)
        transaction.copy_everywhere("UNLINK", character.root)
        transaction.forget(character.root)
        transaction.unlink_listed(keys.kept_answers(character.root))
        transaction.add("ZREM", namespace.characters, character_id)
        transaction.charge(namespace, -record.bytes)
        await transaction.commit(database)
    else:
        await _unlist(database, character.root, "ZREM", namespace.characters, character_id)


@until_fresh
async def delete_tenant(database: Database, tenant: Tenant) -> None:
    namespace = Namespace(tenant.namespace)
    await _revoke_keys(database, namespace.api_keys)
    async for users in tokens.users_with_tokens(database, namespace):
        await asyncio.gather(*(_erase_tokens(database, namespace, user) for user in users))
    await _each(database, namespace.characters, partial(delete_character, database, namespace))
    async for users in user_limits.all_users(database, namespace):
        await asyncio.gather(*(_erase_limits(database, namespace, user) for user in users))
    await usage.erase_all(database, namespace)
    transaction = Transaction()
    for index in (namespace.limited_users, *map(namespace.tallies, get_args(Grouping))):
        transaction.require_gone(index)
    root = keys.tenant(tenant.id)
    tenants.require(transaction, tenant.id, tenant.namespace)
    transaction.require_gone(namespace.api_keys)
    transaction.require_gone(namespace.signers)
    transaction.require_gone(namespace.characters)
    transaction.add("UNLINK", keys.by_recency(namespace.conversations))
    transaction.add("UNLINK", root, namespace.usage, namespace.weights, namespace.kept_bytes)
    transaction.forget(root)
    transaction.add("ZREM", keys.TENANTS, tenant.id)
    await transaction.commit(database)


@until_fresh
async def erase_user(database: Database, namespace: Namespace, user: str) -> None:
    """Keys go first, so that the user's own client cannot add to what is being erased."""
    held = namespace.user(user)
    await _revoke_keys(database, held.api_keys)
    await _erase_tokens(database, namespace, user)
    async for ids in indexes.pages(database, held.conversations):
        await asyncio.gather(*(_revoke_keys(database, namespace.conversation(each).api_keys) for each in ids))
        await _delete_with_jobs(database, namespace, held.conversations, ids, ERASED)
    await _each(database, held.characters, lambda character: delete_shared_state(database, namespace, character, user))
    await _erase_limits(database, namespace, user)
    await usage.erase_user(database, namespace, user)
    # A fork or a key that was made meanwhile sends the erasure round again.
    transaction = Transaction()
    transaction.add("UNLINK", *held.counters())
    for index in namespace.signs_of(user):
        transaction.require_gone(index)
    # It may still name conversations that the first release deleted.
    transaction.add("UNLINK", keys.by_recency(held.conversations))
    await transaction.commit(database)


async def _delete_with_jobs(
    database: Database, namespace: Namespace, index: str, ids: list[str], answer: Answer
) -> None:
    """A job that writes nothing would still finish after the deletion, and leave its answer in Redis."""
    queue, roots = JobQueue(database), [namespace.conversation(each).root for each in ids]
    await queue.withdraw(roots, answer)
    await asyncio.gather(*(delete_conversation(database, namespace, index, each) for each in ids))
    # Those that began in between.
    await queue.withdraw(roots, answer)


async def _revoke_keys(database: Database, index: str) -> None:
    async def revoke(key_id: str) -> None:
        if key := await api_keys.find(database, key_id):
            await api_keys.revoke(database, key)
        else:
            await _unlist(database, keys.api_key(key_id), "ZREM", index, key_id)

    await _each(database, index, revoke)


async def _erase_tokens(database: Database, namespace: Namespace, user: str) -> None:
    await tokens.revoke(database, namespace, user, erasing=True)
    await _unlist(database, namespace.signer(user), "ZREM", namespace.signers, user)


async def _erase_limits(database: Database, namespace: Namespace, user: str) -> None:
    await user_limits.erase(database, namespace, user)
    await _unlist(database, namespace.limits_of(user), "HDEL", namespace.limited_users, user)


async def _unlist(database: Database, root: str, *removal: str) -> None:
    """Take an owner that does not exist off a list."""
    transaction = Transaction()
    transaction.require(root, "record", None)
    transaction.add(*removal)
    await transaction.commit(database)


async def _each(database: Database, index: str, delete: Callable[[str], Awaitable[None]]) -> None:
    async for names in indexes.pages(database, index):
        await asyncio.gather(*map(delete, names))
