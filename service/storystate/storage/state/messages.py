"""Messages. Which ones a branch has is state; their texts are records, so an edit holds on every branch."""

import asyncio
import secrets
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from typing import NamedTuple

import msgspec
from msgspec import Struct

from storystate import pacing
from storystate.contracts.chat import Said
from storystate.contracts.messages import KeptCall, Message, NewMessage, text_of
from storystate.errors import Conflict, NotFound
from storystate.storage.keys import digest
from storystate.storage.state.cells import Row
from storystate.storage.state.chapters import Chapters, covers, read_outline, write_outline
from storystate.storage.state.conversation import Conversation
from storystate.storage.state.journal import Step
from storystate.storage.state.shelves import UNBOUNDED
from storystate.storage.state.turns import TRAIL_LENGTH, Trail, before_replies, depth_key, mark_of

# In the state: the ids on the branch, in order, each with its `Placing`.
BRANCH = "/messages"
# In the records: the texts by id. An edit moves one to the end, so an index can catch up from a position.
TEXTS = "messages"


class StoredMessage(Struct, array_like=True):
    # None once deleted. The id stays taken, so a client that resends its history does not bring it back.
    message: Message | None
    # How many commits add this message to a branch.
    uses: int


class Placing(Struct, array_like=True):
    # The turn that put the message on this branch.
    turn: str
    mark: str | None


class Placed(NamedTuple):
    """A user's or an assistant's message on a branch."""

    id: str
    mark: str
    turn: str
    # True of every reply that the model wrote, and of no note that a client sent along.
    ends_turn: bool


decode_message = msgspec.json.Decoder(StoredMessage).decode
_decode_placing = msgspec.json.Decoder(Placing).decode
_decode_placings = msgspec.json.Decoder(list[Placing]).decode


def added_by(steps: Iterable[Step]) -> list[str]:
    placed = (entry for step in steps for entry in step.commit.replaced.get(BRANCH, {}).items())
    return [message_id for message_id, (before, _) in placed if before is None]


def with_uses(stored: bytes, uses: int) -> bytes:
    """The same `StoredMessage` with another count, without decoding its text."""
    return stored[: stored.rindex(b",")] + b",%d]" % uses


def trail_of(placings: dict[str, Placing], length: int, turn_id: str) -> Trail:
    """`placings` are the last of a branch that has `length` messages, by id."""
    marks = {message_id: placing.mark for message_id, placing in placings.items() if placing.mark}
    return Trail(
        marks=list(marks.values()),
        depth=length - (len(placings) - len(marks)),
        own=sum(placings[message_id].turn == turn_id for message_id in marks),
        last=next(reversed(placings), ""),
        replies=list(marks)[len(before_replies(list(marks.values()))) :],
    )


class Messages:
    def __init__(self, conversation: Conversation) -> None:
        self._conversation = conversation
        self._records = conversation.records

    async def add(self, messages: Sequence[NewMessage]) -> list[str]:
        """A message whose id is on the branch already is not added again."""
        ids = await pacing.gathered(message.id or secrets.token_hex(8) for message in messages)
        await self._fetch(ids)
        added, trail = list[str | None](), self._conversation.turn.trail
        for message_id, new in zip(ids, messages, strict=True):
            if await self._conversation.state.get(BRANCH, message_id) is not None:
                continue
            known = (stored := await self._find(message_id)) and stored.message
            if known and (known.role, known.content) != (new.role, new.content):
                raise Conflict(
                    f"Another branch has a different message with the id {message_id!r}. "
                    "Give each swipe's message its own id, or PATCH the message to edit it everywhere."
                )
            text, turn = text_of(new.content), self._conversation.turn_id
            added.append(await pacing.aside(len(text) // pacing.ITEM_BYTES, mark_of, new.role, text))
            await self._place(message_id, added[-1])
            await self._use(Message(message_id, new.role, new.name, text, turn, new.time or _now()), even_if_blank=True)
        if added:
            posted = trail.posted if trail else None
            await self._note_trail(posted=None if posted is None else posted + sum(map(bool, added)))
        return ids

    async def add_exchange(
        self,
        superseded: Sequence[str],
        heard: Sequence[Said],
        reply: Said,
        calls: Sequence[KeptCall],
        compared: str = "",
        posted: Sequence[str] = (),
        *,
        cut_short: bool = False,
    ) -> None:
        """Record a chat request's new messages and their reply, and drop those that were edited or were notes.

        The branch has got the messages `posted` since the request came. One that the request has too is only moved.
        """
        conversation, state = self._conversation, self._conversation.state
        await self._strike_from_outline(superseded)
        for message_id in superseded:
            await state.delete(BRANCH, message_id)
        # An id follows from the place and the text, so the swipes of a reply share the messages that they answer.
        ids = [row.key for row in await state.scan(BRANCH, 1, reverse=True)] or [""]
        rows = [row for message_id in posted if (row := await state.row(BRANCH, message_id))]
        spare = {_decode_placing(row.value).mark: row for row in rows}
        for said in heard:
            ids.append(spare.pop(said.mark).key if said.mark in spare else digest(ids[-1], said.mark)[:16])
        ids = [*ids[1:], secrets.token_hex(8)]
        # What the turn is likely to be indexed under comes in the same round trip.
        keys = {said.mark for said in [*heard, reply][-TRAIL_LENGTH:]} | {
            depth_key(await state.count(BRANCH) + len(ids))
        }
        await asyncio.gather(self._fetch(ids), conversation.turns.fetch_places(conversation.turn_id, keys))
        for message_id, said in zip(ids, [*heard, reply], strict=True):
            if message_id in posted and (placing := await state.get(BRANCH, message_id)):
                await self._strike_from_outline([message_id])
                await state.put(BRANCH, message_id, placing, move_to_end=True)
            else:
                await self._place(message_id, said.mark)
                message = self._message(message_id, said, calls if said is reply else ())
                message.cut_short = cut_short and said is reply
                await self._use(message)
        await self._note_trail(compared, posted=0)

    async def bring(self, ids: Sequence[str], exchange: int) -> None:
        """Add messages of another branch, but for those that say what one of the last `exchange` here says."""
        said = (await self.trail()).marks[-exchange:]
        others = (each for each in await self.get_many(ids) if mark_of(each.role, each.content) not in said)
        await self.add([NewMessage(each.role, each.content, each.id, each.name, each.time) for each in others])

    async def edited_since(self, position: int, ids: Sequence[str]) -> set[str]:
        """Those that were edited or deleted by their ids since the records had this last position."""
        await self._records.fetch(TEXTS, ids)
        return {each for each in ids if (row := await self._records.row(TEXTS, each)) and row.position > position}

    async def reword(self, edits: dict[str, Said]) -> None:
        """Give messages another text on this branch alone. Each keeps its place and its time, and gets a new id."""
        state, new_ids = self._conversation.state, {old: digest(old, said.mark, "")[:16] for old, said in edits.items()}
        await self._fetch([*new_ids, *new_ids.values()])
        for old_id, said in edits.items():
            if (row := await state.row(BRANCH, old_id)) is None:
                continue
            placing = msgspec.json.encode(Placing(_decode_placing(row.value).turn, said.mark))
            old = (stored := await self._find(old_id)) and stored.message
            if old and mark_of(old.role, old.content) == said.mark:
                # It has been edited by its id too.
                await state.put(BRANCH, old_id, placing)
                continue
            await self._strike_from_outline([old_id])
            await state.swap(BRANCH, old_id, new_ids[old_id], placing)
            message = self._message(new_ids[old_id], said)
            if old:
                message.turn, message.time = old.turn, old.time
            await self._use(message)

    async def last(self, limit: int) -> tuple[list[Placed], bool]:
        """The marked ones among the branch's last messages, and whether it has no earlier ones."""
        rows = await self._conversation.state.scan(BRANCH, limit, reverse=True)
        return _placed(rows[::-1]), len(rows) < limit

    async def first(self, limit: int) -> list[Placed]:
        return _placed(await self._conversation.state.scan(BRANCH, limit))

    async def trail(self) -> Trail:
        return (await self.trail_with_ids())[0]

    async def trail_with_ids(self) -> tuple[Trail, list[str]]:
        """There is an id for each mark."""
        conversation = self._conversation
        rows = (await conversation.state.scan(BRANCH, TRAIL_LENGTH, reverse=True))[::-1]
        placings = {row.key: _decode_placing(row.value) for row in rows}
        trail = trail_of(placings, await conversation.state.count(BRANCH), conversation.turn_id)
        return trail, [message_id for message_id, placing in placings.items() if placing.mark]

    async def placed_by(self, message_ids: Sequence[str]) -> list[str | None]:
        """The turn that put each message on this branch, or None where it is not on it."""
        found = await self._conversation.state.get_many(BRANCH, message_ids)
        return [None if stored is None else _decode_placing(stored).turn for stored in found]

    async def marks_of(self, message_ids: Sequence[str]) -> list[str | None]:
        """Of those that are on this branch."""
        found = await self._conversation.state.get_many(BRANCH, message_ids)
        return [_decode_placing(stored).mark for stored in found if stored]

    async def turn_after(self, message_id: str) -> str | None:
        """The turn that added the next message, after one that is on this branch."""
        row = await self._conversation.state.row(BRANCH, message_id)
        following = await self._conversation.state.scan(BRANCH, 1, after=row.position) if row else []
        return _decode_placing(following[0].value).turn if following else None

    async def get_many(self, ids: Sequence[str]) -> list[Message]:
        """Leaves out those that were deleted."""
        found = await self._records.get_many(TEXTS, ids)
        return [message for stored in found if stored and (message := decode_message(stored).message)]

    async def page(
        self, after: int | None, limit: int, *, reverse: bool = False, room: int = UNBOUNDED
    ) -> tuple[list[Message], int | None]:
        """It ends early with the message that fills `room` bytes."""
        rows, end = await self._conversation.state.page(BRANCH, after, limit, reverse=reverse)
        found = await self._records.get_first(TEXTS, [row.key for row in rows], room)
        messages = [decode_message(stored).message async for stored in pacing.paced(filter(None, found))]
        return list(filter(None, messages)), end if len(found) == len(rows) else rows[len(found) - 1].position

    async def edit(self, message_id: str, content: str) -> Message:
        stored, message = await self._get(message_id)
        message.content, message.cut_short = content, False
        for call in message.calls:
            call.offset = 0
        await self._rewrite(message_id, stored)
        return message

    async def delete(self, message_id: str) -> None:
        stored, _ = await self._get(message_id)
        await self._rewrite(message_id, StoredMessage(None, stored.uses))

    async def release(self, ids: Sequence[str]) -> None:
        """Forget the texts that no commit uses any more."""
        await self._records.fetch(TEXTS, ids)
        gone = []
        for message_id in ids:
            stored = await self._find(message_id)
            if stored and stored.uses > 1:
                stored.uses -= 1
                await self._records.put(TEXTS, message_id, msgspec.json.encode(stored))
            else:
                await self._records.delete(TEXTS, message_id)
                gone.append(message_id)
        await Chapters(self._records).forget(gone)

    async def _strike_from_outline(self, ids: Sequence[str]) -> None:
        """The chapters that tell of messages which are about to leave this branch. They still hold for others."""
        state = self._conversation.state
        if ids and (entries := await read_outline(state)):
            positions = [row.position for each in ids if (row := await state.row(BRANCH, each))]
            if (kept := [entry for entry in entries if not covers(entry[1], positions)]) != entries:
                await write_outline(state, kept)

    async def _fetch(self, ids: Sequence[str]) -> None:
        await asyncio.gather(self._conversation.state.fetch(BRANCH, ids), self._records.fetch(TEXTS, ids))

    async def _place(self, message_id: str, mark: str | None) -> None:
        conversation = self._conversation
        await conversation.state.put(BRANCH, message_id, msgspec.json.encode(Placing(conversation.turn_id, mark)))

    async def _use(self, message: Message, *, even_if_blank: bool = False) -> None:
        """A reply without text, such as a bare tool call, only holds its place for the histories to come."""
        if even_if_blank or message.content.strip():
            stored = await self._find(message.id) or StoredMessage(message, 0)
            stored.uses += 1
            await self._records.put(TEXTS, message.id, msgspec.json.encode(stored))

    async def _note_trail(self, compared: str = "", *, posted: int | None) -> None:
        conversation = self._conversation
        conversation.turn.trail = await self.trail()
        conversation.turn.trail.compared, conversation.turn.trail.posted = compared, posted
        await conversation.turns.put(conversation.turn_id, conversation.turn)

    def _message(self, message_id: str, said: Said, calls: Sequence[KeptCall] = ()) -> Message:
        return Message(message_id, said.role, said.name, said.text, self._conversation.turn_id, _now(), [*calls])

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
        await Chapters(self._records).forget([message_id])
        self._conversation.note_played()


def _placed(rows: Sequence[Row]) -> list[Placed]:
    decoded = _decode_placings(b"[%b]" % b",".join([row.value for row in rows]))
    placings = [(row.key, placing) for row, placing in zip(rows, decoded, strict=True) if placing.mark]
    next_turns = [*(placing.turn for _, placing in placings[1:]), None]
    return [
        Placed(message_id, placing.mark or "", placing.turn, placing.turn != next_turn)
        for (message_id, placing), next_turn in zip(placings, next_turns, strict=False)
    ]


def _now() -> datetime:
    return datetime.now(UTC).replace(microsecond=0)
