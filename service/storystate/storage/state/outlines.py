"""A branch's outline: the chapters that tell of its messages, in order.

The state has the outline as it was last saved. Opening it leaves out the chapters that have been deleted since, and
takes up those that any branch has made of the same messages, so it costs what changed rather than the story's length.
"""

import asyncio
from collections.abc import Sequence
from math import inf
from typing import Self

from msgspec.structs import replace

from storystate.contracts.summary import Chapter, Placed, Stretch
from storystate.errors import Invalid
from storystate.storage.keys import digest
from storystate.storage.state import chapters
from storystate.storage.state.cells import Row
from storystate.storage.state.chapters import Chapters, Entries, checksum_of, covers
from storystate.storage.state.conversation import Conversation
from storystate.storage.state.messages import BRANCH, Messages

# How many messages without a chapter are passed over in looking for one that has.
LOOK_AHEAD = 64


class Outline:
    def __init__(self, conversation: Conversation, saved: Entries, revised: Sequence[int], look_ahead: int) -> None:
        self.placed: list[Placed] = []
        # The first messages of the first stretch that has no chapter, and whether a chapter follows that stretch.
        self.untold: list[str] = []
        self.has_gap = False
        self._state, self._chapters = conversation.state, Chapters(conversation.records)
        self._messages = Messages(conversation)
        self._saved, self._revised, self._look_ahead = saved, revised, look_ahead

    @classmethod
    async def open(cls, conversation: Conversation, revised: Sequence[str] = (), look_ahead: int = 0) -> Self:
        """Without the chapters that tell of the messages `revised`."""
        state = conversation.state
        saved, _ = await asyncio.gather(chapters.read_outline(state), state.fetch(BRANCH, revised))
        positions = [row.position for each in revised if (row := await state.row(BRANCH, each))]
        outline = cls(conversation, saved, positions, max(LOOK_AHEAD, look_ahead))
        await outline._catch_up()
        return outline

    @property
    def is_saved(self) -> bool:
        return self._entries == self._saved

    async def save(self) -> None:
        if not self.is_saved:
            self._saved = self._entries
            await chapters.write_outline(self._state, self._saved)

    def condense(self, run: range, chapter: Chapter) -> None:
        stretch = self.placed[run[0]].stretch._replace(last=self.placed[run[-1]].stretch.last)
        self.placed[run.start : run.stop] = [Placed(chapter, stretch)]

    async def rewrite(self, written: Sequence[tuple[str, str, str]]) -> None:
        """Each is a first message's id, a last one's, and a text. A chapter that is left out becomes a blank one."""
        known = {(each.chapter.first, each.chapter.last): each for each in self.placed}
        await self._state.fetch(BRANCH, [each for first, last, _ in written for each in (first, last)])
        new: list[Placed] = []
        for first, last, text in written:
            start, end = await self._position(first), await self._position(last)
            if not (new[-1].stretch.last if new else 0) < start <= end:
                raise Invalid(
                    f"The chapter from {first!r} to {last!r} is out of order. "
                    "Chapters follow the messages, and do not overlap."
                )
            old = known.get((first, last))
            new.append(await (self._reworded(old, text) if old else self._written(start, end, text)))
        new += [
            await self._reworded(old, "")
            for old in self.placed
            if not any(
                each.stretch.first <= old.stretch.last and old.stretch.first <= each.stretch.last for each in new
            )
        ]
        self.placed = sorted(new, key=lambda each: each.stretch.first)

    @property
    def _entries(self) -> Entries:
        return [(chapter.key, stretch) for chapter, stretch in self.placed]

    @property
    def _end(self) -> int:
        return self.placed[-1].stretch.last if self.placed else 0

    async def _catch_up(self) -> None:
        entries = [(key, stretch) for key, stretch in self._saved if not covers(stretch, self._revised)]
        found = await self._chapters.get_many([key for key, _ in entries])
        for key, stretch in entries:
            if key in found:
                if stretch.after != self._end and await self._fill(stretch.first):
                    stretch = stretch._replace(after=self._end)
                self.placed.append(Placed(found[key], stretch))
        await self._fill(inf)

    async def _fill(self, end: float) -> bool:
        """Take up chapters for the messages before the position `end`. True if none is left at the end."""
        while True:
            rows = await self._state.scan(BRANCH, self._look_ahead, after=self._end)
            rows = [row for row in rows if row.position < end]
            found = await self._earliest(rows, end)
            untold = [row.key for row in rows if found is None or row.position < found.stretch.first]
            if untold and not self.untold:
                self.untold, self.has_gap = untold, found is not None or end < inf
            if found is None:
                return not rows
            self.placed.append(found)

    async def _earliest(self, rows: Sequence[Row], end: float) -> Placed | None:
        """The longest of the chapters that begin first among these messages, and that hold for this branch."""
        places = {row.key: place for place, row in enumerate(rows)}
        candidates = await self._chapters.beginning_with([*places])
        await self._state.fetch(BRANCH, [each.last for each in candidates])
        for chapter in sorted(candidates, key=lambda each: (places[each.first], -each.count)):
            place, last = places[chapter.first], await self._state.row(BRANCH, chapter.last)
            if last is None or last.position >= end:
                continue
            stretch = Stretch(rows[place - 1].position if place else self._end, rows[place].position, last.position)
            if not covers(stretch, self._revised):
                ids = [row.key for row in await self._state.scan(BRANCH, chapter.count, after=stretch.after)]
                if (ids[-1], checksum_of(ids)) == (chapter.last, chapter.checksum):
                    return Placed(chapter, stretch)
        return None

    async def _position(self, message_id: str) -> int:
        if row := await self._state.row(BRANCH, message_id):
            return row.position
        raise Invalid(f"The branch has no message {message_id[:200]!r}. GET its /messages for the ids.")

    async def _reworded(self, old: Placed, text: str) -> Placed:
        if text == old.chapter.text:
            return old
        return Placed(await self._add_edited(chapters.of_chapters([old.chapter]), text), old.stretch)

    async def _written(self, first: int, last: int, text: str) -> Placed:
        before = await self._state.scan(BRANCH, 1, after=first, reverse=True)
        stretch, ids = Stretch(before[0].position if before else 0, first, last), list[str]()
        after: int | None = stretch.after
        while after is not None and after < last:
            rows, after = await self._state.page(BRANCH, after, max(LOOK_AHEAD, len(ids)))
            ids += (row.key for row in rows if row.position <= last)
        chapter = chapters.of_messages(ids, await self._messages.get_many(ids))
        return Placed(await self._add_edited(chapter, text), stretch)

    async def _add_edited(self, chapter: Chapter, text: str) -> Chapter:
        edited = replace(chapter, key=digest("edited", chapter.key, text), text=text, is_edited=True)
        await self._chapters.add(edited)
        return edited
