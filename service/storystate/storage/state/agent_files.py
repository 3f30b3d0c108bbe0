"""One agent's files as cells. A file lies in chunks, so that an edit writes only the chunks that it touches."""

from base64 import b64decode, b64encode
from collections.abc import Iterator
from contextlib import AbstractContextManager
from hashlib import blake2b
from typing import Self

import msgspec
from msgspec import Struct

from storystate import pacing
from storystate.contracts.files import FileEntry
from storystate.contracts.limits import Limits
from storystate.storage.state.cells import Cells
from storystate.storage.state.conversation import Conversation
from storystate.storage.state.shared_state import SharedState
from storystate.storage.state.shelves import Change, Changes
from storystate.storage.tenancy.characters import CharacterFiles

CHUNK_BYTES = 8 * 1024
MAX_FILES = 10_000
# Every write is held in memory until the commit, so one call may write only this many times the agent's limit.
REWRITES = 8
LEAST_WRITE_BUDGET = 128 * 1024 * 1024

TOTALS = "/file-totals"
_FILES, _CHUNKS = "/files/", "/file-chunks/"
_NO_LIMIT = Limits(agent_files_bytes=2**53)


class NoSuchFile(Exception):
    def __init__(self, path: str) -> None:
        super().__init__(f"file not found: {path!r}")


class FilesFull(Exception):
    """A write that would pass a limit, and that changes nothing."""


class _File(Struct, array_like=True):
    size: int = 0
    chunks: int = 0


class _Totals(Struct, array_like=True):
    size: int = 0
    fingerprint: str = ""


class _Binary(Struct):
    base64: str


_decode_file = msgspec.json.Decoder(_File).decode
_decode_chunk = msgspec.json.Decoder(str | _Binary).decode


class AgentFiles:
    """Paths must be valid. The slashes keep these collections out of every agent's store."""

    def __init__(self, cells: Cells, agent_id: str, limits: Limits) -> None:
        self._cells = cells
        self._agent_id = agent_id
        self._files = _FILES + agent_id
        self._chunks = _CHUNKS + agent_id
        self._limit = limits.agent_files_bytes
        self._write_budget = max(REWRITES * self._limit, LEAST_WRITE_BUDGET)
        self._written = 0

    @classmethod
    async def for_reading(cls, conversation: Conversation, agent_id: str) -> Self:
        """At the conversation's chosen turn, or in the user's shared state if that is the agent's scope."""
        database, caller, record = conversation.database, conversation.caller, conversation.record
        cells = conversation.state
        if record.user is not None:
            files = await CharacterFiles.open_at(database, caller, record.character, conversation.character_version)
            if any(agent.id == agent_id and agent.scope == "user" for agent in files.record.view.agents):
                cells = (await SharedState.open(database, caller, record.character, record.user)).cells
        return cls(cells, agent_id, caller.limits)

    def savepoint(self) -> AbstractContextManager[None]:
        return self._cells.savepoint()

    async def entries(self) -> list[FileEntry]:
        """Sorted by path."""
        rows = await self._cells.scan(self._files)
        return [FileEntry(row.key, _decode_file(row.value).size) for row in sorted(rows)]

    async def fingerprint(self) -> bytes:
        """Changes with every edit, and rewinds with the files."""
        return (await self._totals()).fingerprint.encode()

    async def exists(self, path: str) -> bool:
        return await self._find(path) is not None

    async def read(self, path: str) -> bytes:
        return b"".join(await self._contents(path))

    async def write(self, path: str, content: bytes) -> None:
        file = await self._find(path)
        await self._store(path, file, len(content), 0, list(_split(content)))

    async def append(self, path: str, content: bytes) -> None:
        file = await self._find(path)
        if file is None or file.chunks == 0:
            await self.write(path, content)
            return
        last = file.chunks - 1
        (tail,) = await self._get(path, range(last, file.chunks))
        await self._store(path, file, file.size + len(content), last, list(_split(tail + content)))

    async def splice(self, path: str, start: int, end: int, content: bytes) -> None:
        """Replace the bytes from `start` up to `end`. The chunk in which they begin takes the new ones."""
        edited, offset = [], 0
        for chunk in await self._contents(path):
            inserted = content if offset <= start < offset + len(chunk) else b""
            edited.append(chunk[: max(0, start - offset)] + inserted + chunk[max(0, end - offset) :])
            offset += len(chunk)
        await self._store(path, await self._find(path), sum(map(len, edited)), 0, edited)

    async def delete(self, path: str) -> None:
        if file := await self._find(path):
            await self._store(path, file, 0, 0, [])
            await self._cells.delete(self._files, path)
            await self._note(0, path, None)

    async def merge(self, changes: Changes, winner: "tuple[AgentFiles, AgentFiles] | None" = None) -> list[str]:
        """Make changes that were worked out on other files, and give the paths that stay because they differ here.

        None stays if the changes come with the files that they were made on and those that they left, as `winner`.
        """
        by_path: dict[str, list[tuple[str, str, Change]]] = {}
        for collection, by_key in changes.items():
            for key, change in by_key.items():
                path = key if collection == self._files else key.rpartition("#")[0]
                by_path.setdefault(path, []).append((collection, key, change))
        stayed = []
        for path, edits in by_path.items():
            before = await self._find(path) or _File()
            if await self._cells.merge(edits):
                await self._note((await self._find(path) or _File()).size - before.size, edits)
            elif winner is None:
                stayed.append(path)
            else:
                # It was within the limit where it was acknowledged.
                await AgentFiles(self._cells, self._agent_id, _NO_LIMIT)._edit_alike(path, *winner)
        return stayed

    async def _edit_alike(self, path: str, before: "AgentFiles", after: "AgentFiles") -> None:
        if not await after.exists(path):
            await self.delete(path)
            return
        old, new = await before.read(path) if await before.exists(path) else b"", await after.read(path)
        if old and new != old and new.startswith(old):
            await self.append(path, new[len(old) :])
        else:
            await self.write(path, new)

    async def _totals(self) -> _Totals:
        return msgspec.json.decode(await self._cells.get(TOTALS, self._agent_id) or b"[]", type=_Totals)

    async def _note(self, growth: int, *edit: object) -> None:
        totals = await self._totals()
        told = msgspec.msgpack.encode((totals, edit))
        fingerprint = (await pacing.aside(pacing.items_in(told), blake2b, told, digest_size=12)).hexdigest()
        await self._cells.put(TOTALS, self._agent_id, msgspec.json.encode(_Totals(totals.size + growth, fingerprint)))

    async def _find(self, path: str) -> _File | None:
        stored = await self._cells.get(self._files, path)
        return None if stored is None else _decode_file(stored)

    async def _contents(self, path: str) -> list[bytes]:
        if (file := await self._find(path)) is None:
            raise NoSuchFile(path)
        return await self._get(path, range(file.chunks))

    async def _get(self, path: str, numbers: range) -> list[bytes]:
        found = await self._cells.get_many(self._chunks, _keys(path, numbers))
        return [_decoded(stored) async for stored in pacing.paced(filter(None, found))]

    async def _store(self, path: str, before: _File | None, size: int, first: int, chunks: list[bytes]) -> None:
        """Make `chunks` the file's chunks from number `first` on."""
        if before is None and await self._cells.count(self._files) >= MAX_FILES:
            raise FilesFull(f"an agent may have {MAX_FILES:,} files; delete some")
        old, new = before or _File(), _File(size, first + len(chunks))
        growth = new.size - old.size
        if growth > 0 and (await self._totals()).size + growth > self._limit:
            raise FilesFull(f"the agent's files would be larger than {self._limit:,} bytes (limit agent_files_bytes)")
        keys = _keys(path, range(first, max(old.chunks, new.chunks)))
        compared = zip(keys, await self._cells.get_many(self._chunks, keys), map(_encoded, chunks), strict=False)
        changed = {key: value async for key, stored, value in pacing.paced(compared) if value != stored}
        if not changed and new == before:
            return
        self._spend(sum(map(len, changed.values())))

        for key, value in changed.items():
            await self._cells.put(self._chunks, key, value)
        for key in keys[len(chunks) :]:
            await self._cells.delete(self._chunks, key)
        await self._cells.put(self._files, path, msgspec.json.encode(new))
        await self._note(growth, path, new, changed)

    def _spend(self, size: int) -> None:
        if self._written + size > self._write_budget:
            raise FilesFull(f"one call may write {self._write_budget:,} bytes in all, and this one has reached that")
        self._written += size


def owner_of_files(collection: str) -> str | None:
    """The agent whose files a collection holds. Empty for the totals, which follow from the files."""
    if collection == TOTALS:
        return ""
    return next((collection.removeprefix(each) for each in (_FILES, _CHUNKS) if collection.startswith(each)), None)


def _keys(path: str, numbers: range) -> list[str]:
    return [f"{path}#{number}" for number in numbers]


def _split(content: bytes) -> Iterator[bytes]:
    """Cuts between UTF-8 characters, so that each chunk of a text is text."""
    start = 0
    while start < len(content):
        end = start + CHUNK_BYTES
        while start + CHUNK_BYTES - 3 < end < len(content) and content[end] & 0xC0 == 0x80:
            end -= 1
        yield content[start:end]
        start = end


def _encoded(chunk: bytes) -> bytes:
    try:
        return msgspec.json.encode(chunk.decode())
    except UnicodeDecodeError:
        return msgspec.json.encode(_Binary(b64encode(chunk).decode()))


def _decoded(stored: bytes) -> bytes:
    chunk: str | _Binary = _decode_chunk(stored)
    return chunk.encode() if isinstance(chunk, str) else b64decode(chunk.base64)
