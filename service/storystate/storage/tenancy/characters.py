"""Characters. Files are stored by their digest, so a reader never mixes two versions."""

import secrets
from collections.abc import Mapping
from hashlib import blake2b
from typing import NamedTuple, Self

import msgspec
from msgspec import Struct

from storystate.contracts.characters import CharacterView
from storystate.contracts.jobs import Caller
from storystate.errors import NotFound, TooLarge
from storystate.storage import keys
from storystate.storage.keys import Namespace
from storystate.storage.redis.database import Database
from storystate.storage.redis.format import FORMAT_VERSION
from storystate.storage.redis.transaction import Stale, Transaction


class FileInfo(NamedTuple):
    digest: str
    size: int

    @classmethod
    def of(cls, content: bytes) -> "FileInfo":
        return cls(blake2b(content, digest_size=16).hexdigest(), len(content))

    @property
    def etag(self) -> str:
        return f'"{self.digest}"'


class CharacterRecord(Struct, kw_only=True):
    format: int = FORMAT_VERSION
    version: str
    files: dict[str, FileInfo]
    # What the workers made of the files when they were saved.
    view: CharacterView

    @property
    def bytes(self) -> int:
        return total_size(self.files)


decode_character = msgspec.json.Decoder(CharacterRecord).decode


def total_size(files: Mapping[str, FileInfo]) -> int:
    return sum(info.size for info in files.values())


class CharacterFiles:
    """One version of a character's files, saved or about to be."""

    def __init__(
        self,
        database: Database,
        caller: Caller,
        character_id: str,
        saved: CharacterRecord | None,
    ) -> None:
        self.id = character_id
        self.saved = saved
        self.index: dict[str, FileInfo] = dict(saved.files) if saved else {}
        self._database = database
        self._namespace = Namespace(caller.namespace)
        self._keys = self._namespace.character(character_id)
        self._unsaved: dict[str, bytes] = {}

    @classmethod
    async def open_or_begin(cls, database: Database, caller: Caller, character_id: str) -> Self:
        stored = await database.call("HGET", Namespace(caller.namespace).character(character_id).root, "record")
        return cls(database, caller, character_id, stored and decode_character(stored))

    @classmethod
    async def open(cls, database: Database, caller: Caller, character_id: str) -> Self:
        files = await cls.open_or_begin(database, caller, character_id)
        if files.saved is None:
            raise NotFound.named("character", character_id)
        return files

    @property
    def record(self) -> CharacterRecord:
        assert self.saved is not None
        return self.saved

    def info(self, path: str) -> FileInfo:
        if path not in self.index:
            raise NotFound(f"The character {self.id!r} has no file {path!r}. GET the character for its files.")
        return self.index[path]

    async def read(self, path: str) -> bytes:
        digest = self.info(path).digest
        if digest in self._unsaved:
            return self._unsaved[digest]
        content: bytes | None = await self._database.call("HGET", self._keys.blobs, digest)
        if content is None:
            raise Stale
        return content

    def put(self, path: str, content: bytes) -> None:
        self.index[path] = info = FileInfo.of(content)
        self._unsaved[info.digest] = content

    def check_limits(self, caller: Caller) -> None:
        """A character that is past a lowered limit may still shrink."""
        limits, before = caller.limits, self.saved.files if self.saved else {}
        if len(self.index) > max(limits.character_files, len(before)):
            raise TooLarge(f"A character may have {limits.character_files:,} files (limit character_files).")
        if total_size(self.index) > max(limits.character_bytes, total_size(before)):
            raise TooLarge(f"A character may hold {limits.character_bytes:,} bytes (limit character_bytes).")
        for path, info in self.index.items():
            if info.size > limits.file_bytes and info != before.get(path):
                raise TooLarge(f"{path!r} is larger than {limits.file_bytes:,} bytes (limit file_bytes).")

    def save(self, transaction: Transaction, caller: Caller, view: CharacterView) -> None:
        before = self.saved
        record = CharacterRecord(version=secrets.token_hex(8), files=self.index, view=view)
        transaction.require(self._keys.root, "version", before.version if before else None)
        transaction.require(
            keys.tenant(caller.tenant), "namespace", caller.namespace, NotFound.named("tenant", caller.tenant)
        )
        had = {info.digest for info in before.files.values()} if before else set()
        has = {info.digest for info in self.index.values()}
        transaction.add_many("HDEL", self._keys.blobs, list(had - has))
        transaction.add_many(
            "HSET",
            self._keys.blobs,
            [part for digest in has - had for part in (digest, self._unsaved[digest])],
        )
        transaction.add("HSET", self._keys.root, "record", msgspec.json.encode(record), "version", record.version)
        transaction.touch(self._keys.root, "blobs", had ^ has)
        transaction.add("ZADD", self._namespace.characters, 0, self.id)
        transaction.charge(self._namespace, record.bytes - (before.bytes if before else 0), caller.limits)


async def current_version(database: Database, caller: Caller, character_id: str) -> str:
    version = await database.call("HGET", Namespace(caller.namespace).character(character_id).root, "version")
    if version is None:
        raise NotFound.named("character", character_id)
    return str(version, "ascii")
