"""Choosing the versions that a conversation plays: of its own character, and of its cast."""

import asyncio
from collections.abc import Sequence

from msgspec import UNSET, UnsetType

from storystate.contracts.conversations import ChangeConversation, CreateConversation, VersionChoice
from storystate.errors import Conflict, Forbidden, Invalid, NotFound
from storystate.storage.redis.transaction import Transaction
from storystate.storage.state.conversation import Conversation
from storystate.storage.state.record import ConversationRecord, playing_indexes
from storystate.storage.tenancy.characters import CharacterFiles, CharacterRecord, Pin

NO_CHOICE = "A token cannot choose another version. Leave `version` out: the site chooses that."


async def at_start(conversation: Conversation, request: CreateConversation, transaction: Transaction) -> None:
    """For a conversation that is being made, before its character is loaded."""
    record, choice = conversation.record, request.version or None
    if choice or conversation.caller.by_token:
        character = await _guarded(conversation, record.character, transaction)
        if conversation.caller.by_token:
            record.pin = character.latest
            if choice not in (None, "latest", record.pin and record.pin.number):
                raise Forbidden(NO_CHOICE)
        elif choice:
            record.pin = character.publication(choice).pin
    await _cast(conversation, request.cast, transaction)


async def at_fork(
    copy: Conversation, source: ConversationRecord, request: CreateConversation, transaction: Transaction
) -> None:
    copy.record.pin, copy.record.cast, copy.record.moves = source.pin, dict(source.cast), source.moves
    await _move(copy, request.version, transaction)
    await _cast(copy, request.cast, transaction)


async def change(conversation: Conversation, request: ChangeConversation, transaction: Transaction) -> None:
    if request.version is UNSET and request.cast is UNSET:
        return
    record, updated = conversation.record, conversation.record.updated
    for index in playing_indexes(conversation.namespace, record):
        transaction.add("ZREM", index, record.id)
    await _move(conversation, request.version, transaction)
    await _cast(conversation, request.cast, transaction)
    for index in playing_indexes(conversation.namespace, record):
        transaction.add("ZADD", index, 0, record.id)
    # A site that moves all of its stories must not reorder its users' lists.
    conversation.amend()
    if request.cast is UNSET:
        record.updated = updated


def check_repeat(record: ConversationRecord, request: CreateConversation) -> None:
    """`latest` was resolved by the first request, so it agrees with whatever that came to."""
    if request.version not in (UNSET, None, "latest", record.pin and record.pin.number):
        raise Conflict(f"The conversation {record.id!r} exists, with another version. PATCH it to change that.")
    if isinstance(request.cast, list) and set(request.cast) != record.cast.keys():
        raise Conflict(f"The conversation {record.id!r} exists, with another cast. PATCH it to change that.")


async def _move(conversation: Conversation, choice: VersionChoice | UnsetType | None, transaction: Transaction) -> None:
    """Nothing is written to the state here: see `Scene.catch_up`."""
    if choice is UNSET:
        return
    record = conversation.record
    if conversation.caller.by_token:
        latest = (await _guarded(conversation, record.character, transaction)).latest
        if (latest and latest.number if choice == "latest" else choice) != (record.pin and record.pin.number):
            raise Forbidden(NO_CHOICE)
        return
    pin = (await _guarded(conversation, record.character, transaction)).publication(choice).pin if choice else None
    if pin != record.pin:
        record.pin, record.moves = pin, record.moves + 1
    for member in record.cast:
        # A member that was deleted must not keep the story from moving.
        try:
            record.cast[member] = (await _guarded(conversation, member, transaction)).latest if pin else None
        except NotFound:
            record.cast[member] = None


async def _cast(conversation: Conversation, ids: Sequence[str] | UnsetType | None, transaction: Transaction) -> None:
    """A story that is pinned, or a token's, pins its new members too. Those that stay keep their versions."""
    if ids is UNSET:
        return
    record, caller, members = conversation.record, conversation.caller, list(dict.fromkeys(ids or ()))
    if record.character in members:
        raise Invalid(f"`cast` is for the other characters, and {record.character!r} is the conversation's own.")
    for member in members:
        caller.check_character(member)
    found = await asyncio.gather(*(_guarded(conversation, member, transaction) for member in members))
    is_pinned = record.pin is not None or caller.by_token
    cast = {
        member: _kept(record.cast.get(member), character) or (character.latest if is_pinned else None)
        for member, character in zip(members, found, strict=True)
    }
    conversation.amend(cast=cast)


def _kept(pin: Pin | None, character: CharacterRecord) -> Pin | None:
    """The character may have been deleted, and another made under its id."""
    return pin if pin and pin.manifest in character.published.blobs else None


async def _guarded(conversation: Conversation, character_id: str, transaction: Transaction) -> CharacterRecord:
    """The work runs again if the character changes meanwhile, so that no deleted version is pinned."""
    record = (await CharacterFiles.open(conversation.database, conversation.caller, character_id)).record
    transaction.require(conversation.namespace.character(character_id).root, "version", record.version)
    return record
