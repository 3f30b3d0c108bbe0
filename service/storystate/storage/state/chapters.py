"""The summary's chapters. Their texts are records, which all branches share, and a branch's outline is state.

A chapter is deleted together with the text of any message that it tells of, so one that exists is never stale.
"""

import asyncio
from collections.abc import Collection, Iterable, Sequence
from hashlib import blake2b

import msgspec

from storystate.contracts.messages import Message
from storystate.contracts.summary import Chapter, Stretch
from storystate.storage.keys import digest
from storystate.storage.state.cells import Cells

# In the records: the chapters by key, each after those that it was made from.
CHAPTERS = "chapters"
# Lists of keys: of the chapters that begin with a message, that were made from a message, and from a chapter.
BEGINNING, OF_MESSAGE, OF_CHAPTER = "chapters:beginning", "chapters:message", "chapters:chapter"
# In the state: the branch's chapters in order, each as its key and its stretch.
OUTLINE = ("/summary", "outline")

Entries = list[tuple[str, Stretch]]

_decode_chapter = msgspec.json.Decoder(Chapter).decode
_decode_keys = msgspec.json.Decoder(list[str]).decode
_decode_entries = msgspec.json.Decoder(Entries).decode


def checksum_of(message_ids: Iterable[str]) -> int:
    """A sum, so that a condensed chapter's follows from those of its parts."""
    return sum(int.from_bytes(blake2b(each.encode(), digest_size=5).digest()) for each in message_ids)


def of_messages(ids: list[str], messages: Sequence[Message]) -> Chapter:
    """Still without a text. `messages` are those of the ids that have one."""
    key = digest(msgspec.json.encode([ids, [(each.id, each.content) for each in messages]]).decode())
    return Chapter(key=key, first=ids[0], last=ids[-1], count=len(ids), checksum=checksum_of(ids), messages=ids)


def of_chapters(run: Sequence[Chapter]) -> Chapter:
    """Still without a text."""
    keys = [each.key for each in run]
    return Chapter(
        key=digest("condensed", *keys),
        first=run[0].first,
        last=run[-1].last,
        count=sum(each.count for each in run),
        checksum=sum(each.checksum for each in run),
        chapters=keys,
        is_edited=any(each.is_edited for each in run),
    )


async def read_outline(state: Cells) -> Entries:
    return _decode_entries(await state.get(*OUTLINE) or b"[]")


async def write_outline(state: Cells, entries: Entries) -> None:
    await (state.put(*OUTLINE, msgspec.json.encode(entries)) if entries else state.delete(*OUTLINE))


def covers(stretch: Stretch, positions: Iterable[int]) -> bool:
    return any(stretch.first <= position <= stretch.last for position in positions)


class Chapters:
    def __init__(self, records: Cells) -> None:
        self._records = records

    async def get_many(self, keys: Sequence[str]) -> dict[str, Chapter]:
        """Those that exist."""
        found = await self._records.get_many(CHAPTERS, keys)
        return {key: _decode_chapter(stored) for key, stored in zip(keys, found, strict=True) if stored}

    async def beginning_with(self, message_ids: Sequence[str]) -> list[Chapter]:
        return [*(await self.get_many(await self._listed(BEGINNING, message_ids))).values()]

    async def add(self, chapter: Chapter) -> None:
        if await self._records.get(CHAPTERS, chapter.key) is None:
            await self._records.put(CHAPTERS, chapter.key, msgspec.json.encode(chapter))
            await self._index(chapter, is_listed=True)

    async def forget(self, message_ids: Sequence[str]) -> None:
        """Delete every chapter that tells of one of these messages."""
        doomed = await self._listed(OF_MESSAGE, message_ids)
        while doomed:
            for chapter in (await self.get_many(doomed)).values():
                await self._records.delete(CHAPTERS, chapter.key)
                await self._index(chapter, is_listed=False)
            doomed = await self._listed(OF_CHAPTER, doomed)

    async def copy_to(self, other: "Chapters", message_ids: Collection[str]) -> None:
        """Those that tell only of these messages."""
        copied = set[str]()
        for row in await self._records.scan(CHAPTERS):
            chapter = _decode_chapter(row.value)
            if copied.issuperset(chapter.chapters) and all(each in message_ids for each in chapter.messages):
                copied.add(chapter.key)
                await other.add(chapter)

    async def _listed(self, index: str, names: Sequence[str]) -> list[str]:
        return [key for stored in await self._records.get_many(index, names) if stored for key in _decode_keys(stored)]

    async def _index(self, chapter: Chapter, *, is_listed: bool) -> None:
        records, beginning = self._records, [] if chapter.is_edited else [chapter.first]
        indexes = {BEGINNING: beginning, OF_MESSAGE: chapter.messages, OF_CHAPTER: chapter.chapters}
        await asyncio.gather(*(records.fetch(index, names) for index, names in indexes.items()))
        for index, names in indexes.items():
            for name in names:
                keys = [key for key in await self._listed(index, [name]) if key != chapter.key]
                keys += [chapter.key] if is_listed else []
                await (records.put(index, name, msgspec.json.encode(keys)) if keys else records.delete(index, name))
