"""Messages. Which ones a branch has is state; their texts are records, so an edit holds on every branch."""

import secrets
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime

import msgspec
from msgspec import Struct

from storystate.contracts.messages import Message, NewMessage, text_of
from storystate.errors import Conflict, NotFound
from storystate.storage.conversation import Conversation
from storystate.storage.journal import Step

# In the state: the ids on the branch, in order.
BRANCH = "/messages"
# In the records: the texts by id. An edit moves one to the end, so an index can catch up from a position.
TEXTS = "messages"


class StoredMessage(Struct, array_like=True):
    # None once deleted. The id stays taken, so a client that resends its history does not bring it back.
    message: Message | None
    # How many commits add this message to a branch.
    uses: int


decode_message = msgspec.json.Decoder(StoredMessage).decode


def added_by(steps: Iterable[Step]) -> list[str]:
    return [message_id for step in steps for message_id in step.commit.replaced.get(BRANCH, ())]


class Messages:
    def __init__(self, conversation: Conversation) -> None:
        self._conversation = conversation
        self._records = conversation.records

    async def add(self, messages: Sequence[NewMessage]) -> list[str]:
        """A message whose id is on the branch already is not added again."""
        state = self._conversation.state
        ids = [message.id or secrets.token_hex(8) for message in messages]
        await state.fetch(BRANCH, ids)
        await self._records.fetch(TEXTS, ids)
        for message_id, new in zip(ids, messages, strict=True):
            stored = await self._find(message_id) or StoredMessage(self._stamped(message_id, new), 0)
            if await state.get(BRANCH, message_id) is not None:
                continue
            if stored.message and (stored.message.role, stored.message.content) != (new.role, new.content):
                raise Conflict(
                    f"Another branch has a different message with the id {message_id!r}. "
                    "Give each swipe's message its own id, or PATCH the message to edit it everywhere."
                )
            stored.uses += 1
            await state.put(BRANCH, message_id, b"1")
            await self._records.put(TEXTS, message_id, msgspec.json.encode(stored))
        return ids

    async def get_many(self, ids: Sequence[str]) -> list[Message]:
        """Leaves out those that were deleted."""
        found = await self._records.get_many(TEXTS, ids)
        return [message for stored in found if stored and (message := decode_message(stored).message)]

    async def page(self, after: int | None, limit: int, *, reverse: bool = False) -> tuple[list[Message], int | None]:
        rows, end = await self._conversation.state.page(BRANCH, after, limit, reverse=reverse)
        return await self.get_many([row.key for row in rows]), end

    async def edit(self, message_id: str, content: str) -> Message:
        stored, message = await self._get(message_id)
        message.content = content
        await self._rewrite(message_id, stored)
        return message

    async def delete(self, message_id: str) -> None:
        stored, _ = await self._get(message_id)
        await self._rewrite(message_id, StoredMessage(None, stored.uses))

    async def release(self, ids: Sequence[str]) -> None:
        """Forget the texts that no commit uses any more."""
        await self._records.fetch(TEXTS, ids)
        for message_id in ids:
            stored = await self._find(message_id)
            if stored and stored.uses > 1:
                stored.uses -= 1
                await self._records.put(TEXTS, message_id, msgspec.json.encode(stored))
            else:
                await self._records.delete(TEXTS, message_id)

    def _stamped(self, message_id: str, new: NewMessage) -> Message:
        time = new.time or datetime.now(UTC).replace(microsecond=0)
        return Message(message_id, new.role, new.name, text_of(new.content), self._conversation.turn_id, time)

    async def _find(self, message_id: str) -> StoredMessage | None:
        stored = await self._records.get(TEXTS, message_id)
        return None if stored is None else decode_message(stored)

    async def _get(self, message_id: str) -> tuple[StoredMessage, Message]:
        stored = await self._find(message_id)
        if stored is None or stored.message is None:
            raise NotFound(f"The conversation has no message {message_id!r}. GET its /messages for the ids.")
        return stored, stored.message

    async def _rewrite(self, message_id: str, stored: StoredMessage) -> None:
        await self._records.put(TEXTS, message_id, msgspec.json.encode(stored), move_to_end=True)
