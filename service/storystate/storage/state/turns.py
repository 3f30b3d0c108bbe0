"""The tree of turns. A turn points to its latest commit, as a branch does in git."""

import asyncio
import time
from base64 import urlsafe_b64encode
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from hashlib import blake2b

import msgspec
from msgspec import Struct

from storystate import pacing
from storystate.contracts.conversations import TurnStatus, TurnView
from storystate.contracts.tracking import TrackingStatus
from storystate.errors import NotFound
from storystate.storage.state.cells import Cells, Row
from storystate.storage.state.journal import encode_briefly
from storystate.storage.state.shared_changes import SHARED_CHANGES

TURNS = "turns"
# Each key of the index is a collection of turn ids.
INDEX = "turns:"
PENDING = "pending"
TRACKING = "tracking"


TRAIL_LENGTH = 32
_MARKED_AT_ONCE = 32 * 1024

_USER, _REPLY = "u", "a"
_ASCII_SPACING = bytes(code for code in range(128) if chr(code).isspace())


class Trail(Struct, array_like=True, omit_defaults=True):
    """How a branch's messages end, in a form that a client's history can be compared with."""

    # The marks of the last messages, oldest first.
    marks: list[str] = []
    # How many messages the whole branch has.
    depth: int = 0
    # How many of the marks this turn added.
    own: int = 0
    # The ids of the last message, and of the replies since the user last spoke.
    last: str = ""
    replies: list[str] = []
    # Sums up the older part of the history that the turn answered, so that the next need not be compared again.
    compared: str = ""
    # For a turn that the chat endpoint wrote: how many of the marks were posted after its reply.
    posted: int | None = None

    def index_keys(self) -> set[str]:
        """A history finds the turn by a message of its own, by what it answered, or by its length."""
        return {*self.marks[len(self.marks) - self.own :], *before_replies(self.marks)[-1:], depth_key(self.depth)}


def mark_of(role: str, text: str) -> str | None:
    """None for the roles that clients insert and move at will. Spacing is ignored, because clients trim and join."""
    kind = {"user": _USER, "assistant": _REPLY}.get(role)
    if kind is None or (kind == _USER and (not text or text.isspace())):
        return None
    mark = blake2b(digest_size=6)
    # In stretches, since one call would keep the interpreter from other threads for as long as it took.
    for start in range(0, len(text), _MARKED_AT_ONCE):
        mark.update(_without_spacing(text[start : start + _MARKED_AT_ONCE]))
    return kind + urlsafe_b64encode(mark.digest()).decode()


def _without_spacing(text: str) -> bytes:
    return text.encode().translate(None, _ASCII_SPACING) if text.isascii() else "".join(text.split()).encode()


EMPTY_REPLY = mark_of("assistant", "")


def depth_key(depth: int) -> str:
    return f"#{depth}"


def is_reply(mark: str) -> bool:
    return mark.startswith(_REPLY)


def before_replies(marks: Sequence[str]) -> Sequence[str]:
    """Up to the user's last message."""
    end = len(marks)
    while end and is_reply(marks[end - 1]):
        end -= 1
    return marks[:end]


class Lease(Struct, array_like=True, omit_defaults=True):
    """Which attempt at a reply may write to a pending turn, and until when."""

    attempt: str
    expires: float
    # The conversation's last commit, its head and its records' last position when the attempt began.
    since: int | None = None
    head: str | None = None
    position: int | None = None
    # The reply may yet be flagged, so its toasts wait for it.
    is_moderated: bool = False


class Origin(Struct, array_like=True):
    """Of a reply that waits for the client's tools: the turn that it began from, as a regeneration will."""

    turn: str
    # The commits of that turn and of the waiting one at the handover. Later ones are acknowledged writes.
    commit: int
    handed_over: int


class Turn(Struct, array_like=True, omit_defaults=True):
    parent: str | None
    # The parent's commit when this turn began. The commits after it, up to `commit`, are this turn's own.
    base: int
    commit: int
    created: int = msgspec.field(default_factory=lambda: int(time.time()))
    status: TurnStatus = "complete"
    # None if the turn added no message.
    trail: Trail | None = None
    lease: Lease | None = None
    tracking: TrackingStatus | None = None
    origin: Origin | None = None

    def index_keys(self) -> set[str]:
        if self.status == "pending":
            return {PENDING}
        keys = self.trail.index_keys() if self.trail else set()
        return keys | {TRACKING} if self.tracking == "pending" else keys

    def view(self, turn_id: str) -> TurnView:
        return TurnView(turn_id, self.parent, datetime.fromtimestamp(self.created, UTC), self.status, self.tracking)


decode_turn = msgspec.json.Decoder(Turn).decode


class Turns:
    def __init__(self, records: Cells) -> None:
        self._records = records

    async def fetch(self, *turn_ids: str) -> None:
        await self._records.fetch(TURNS, turn_ids)

    async def find(self, turn_id: str) -> Turn | None:
        stored = await self._records.get(TURNS, turn_id)
        return None if stored is None else decode_turn(stored)

    async def find_for_draft(self, turn_id: str) -> Turn | None:
        """Reads, in the same round trip, what making it a pending turn will need."""
        found, _ = await asyncio.gather(self.find(turn_id), self._records.fetch(INDEX + PENDING, (turn_id,)))
        return found

    async def fetch_places(self, turn_id: str, keys: Iterable[str]) -> None:
        """Read together, ahead of putting the turn under these keys of the index or taking it out."""
        records, names = self._records, [INDEX + key for key in keys]
        await asyncio.gather(*(records.fetch(name, (turn_id,)) for name in names if not records.knows(name, turn_id)))

    async def get(self, turn_id: str) -> Turn:
        if turn := await self.find(turn_id):
            return turn
        raise NotFound(f"The conversation has no turn {turn_id!r}. GET its /turns for those that it has.")

    async def put(self, turn_id: str, turn: Turn) -> None:
        await self._reindex(turn_id, turn.index_keys())
        await self._records.put(TURNS, turn_id, encode_briefly(turn, required=5))

    async def delete(self, turn_id: str) -> None:
        await asyncio.gather(self._reindex(turn_id, set()), self._records.delete(SHARED_CHANGES, turn_id))
        await self._records.delete(TURNS, turn_id)

    async def indexed(self, keys: Iterable[str], limit: int | None = None) -> dict[str, Turn]:
        """The newest turns under each key, together and oldest first."""
        scans = await asyncio.gather(*(self._records.scan(INDEX + key, limit, reverse=True) for key in keys))
        rows = sorted((row for scan in scans for row in scan), key=lambda row: row.position)
        await self.fetch(*{row.key for row in rows})
        return {row.key: await self.get(row.key) for row in rows}

    async def all(self) -> dict[str, Turn]:
        return {row.key: decode_turn(row.value) async for row in pacing.paced(await self._records.scan(TURNS))}

    async def newest(self, limit: int) -> list[Turn]:
        return [decode_turn(row.value) for row in await self._records.scan(TURNS, limit, reverse=True)]

    async def children(self, turn_id: str) -> dict[str, Turn]:
        own = await self._records.row(TURNS, turn_id)
        later = await self._records.scan(TURNS, after=own.position if own else None)
        return {
            row.key: turn async for row in pacing.paced(later) if (turn := decode_turn(row.value)).parent == turn_id
        }

    async def page(self, after: int | None, limit: int) -> tuple[list[TurnView], int | None]:
        rows, end = await self._records.page(TURNS, after, limit)
        return [view for view in map(_view, rows) if view.status != "pending"], end

    async def _reindex(self, turn_id: str, keys: set[str]) -> None:
        known = await self.find(turn_id)
        before = known.index_keys() if known else set()
        if keys == before:
            return
        await self.fetch_places(turn_id, keys ^ before)
        for key in keys - before:
            await self._records.put(INDEX + key, turn_id, b"1")
        for key in before - keys:
            await self._records.delete(INDEX + key, turn_id)


def _view(row: Row) -> TurnView:
    return decode_turn(row.value).view(row.key)
