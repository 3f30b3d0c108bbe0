"""Characters. Files are stored by their digest, so a reader never mixes two versions.

A published version is one more blob, its manifest, which names the blobs of its files. Versions therefore share what is
unchanged, and are saved, restored and deleted with the character's other blobs.
"""

import secrets
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from hashlib import blake2b
from typing import Any, NamedTuple, Self

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from storystate import pacing
from storystate.contracts.characters import CharacterView
from storystate.contracts.conversations import VersionChoice
from storystate.contracts.etags import etag_of
from storystate.contracts.jobs import Caller
from storystate.contracts.versions import VersionView
from storystate.errors import Conflict, NotFound, TooLarge
from storystate.fairness import loading
from storystate.storage.keys import Namespace
from storystate.storage.redis.database import Database, Script
from storystate.storage.redis.format import FORMAT_VERSION
from storystate.storage.redis.transaction import Stale, Transaction
from storystate.storage.tenancy import tenants

# Begins the `version` of a published record, and is followed by its manifest's digest.
PUBLISHED = "published:"

_GET_SMALL = Script("get_small_field")


class FileInfo(NamedTuple):
    digest: str
    size: int

    @classmethod
    def of(cls, content: bytes) -> "FileInfo":
        return cls(blake2b(content, digest_size=16).hexdigest(), len(content))

    @property
    def etag(self) -> str:
        return f'"{self.digest}"'


class Pin(Struct, frozen=True, array_like=True):
    """Names a published version so that no read is needed to find it in a cache."""

    number: int
    manifest: str

    @property
    def version(self) -> str:
        return PUBLISHED + self.manifest


class Publication(Struct, array_like=True):
    pin: Pin
    note: str | None
    created: datetime

    def view(self) -> VersionView:
        return VersionView(self.pin.number, self.note, self.created)


class Frozen(NamedTuple):
    size: int
    # How many published versions hold the blob.
    uses: int


class Publications(Struct):
    # Oldest first.
    listed: list[Publication] = []
    # The number of a deleted version is not given again.
    last: int = 0
    blobs: dict[str, Frozen] = {}


class CharacterRecord(Struct, kw_only=True):
    format: int = FORMAT_VERSION
    version: str
    files: dict[str, FileInfo]
    # What the workers made of the files when they were saved.
    view: CharacterView
    published: Publications = msgspec.field(default_factory=Publications)

    @property
    def bytes(self) -> int:
        working = {info.digest for info in self.files.values()}
        frozen = sum(blob.size for digest, blob in self.published.blobs.items() if digest not in working)
        return total_size(self.files) + frozen + sum(len((each.note or "").encode()) for each in self.published.listed)

    @property
    def digests(self) -> set[str]:
        return {info.digest for info in self.files.values()}.union(self.published.blobs)

    @property
    def etag(self) -> str:
        """Of the files alone, so publishing leaves it as it is."""
        return etag_of(msgspec.json.encode(self.files, order="sorted"))

    @property
    def latest(self) -> Pin | None:
        return self.published.listed[-1].pin if self.published.listed else None

    def publication(self, choice: VersionChoice) -> Publication:
        for each in reversed(self.published.listed):
            if choice in ("latest", each.pin.number):
                return each
        if choice == "latest":
            raise NotFound(f"The character {self.view.id!r} has no published version. POST to its /versions first.")
        raise NotFound(f"The character {self.view.id!r} has no version {choice}. GET its /versions for the numbers.")


decode_character = msgspec.json.Decoder(CharacterRecord).decode


def total_size(files: Mapping[str, FileInfo]) -> int:
    return sum(info.size for info in files.values())


async def _read_record(database: Database, key: str, field: str) -> Any:
    """It holds the config, which can be as large as a file."""
    if largest := loading.largest_unasked():
        if not isinstance(found := await database.run(_GET_SMALL, (key,), field, largest), int):
            return found
        await loading.make_room(found)
    return await database.call("HGET", key, field)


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
        self._published = saved.published if saved else Publications()

    @classmethod
    async def open_or_begin(cls, database: Database, caller: Caller, character_id: str) -> Self:
        stored = await _read_record(database, Namespace(caller.namespace).character(character_id).root, "record")
        return cls(database, caller, character_id, stored and decode_character(stored))

    @classmethod
    async def open(cls, database: Database, caller: Caller, character_id: str) -> Self:
        files = await cls.open_or_begin(database, caller, character_id)
        if files.saved is None:
            raise NotFound.named("character", character_id)
        return files

    @classmethod
    async def open_at(cls, database: Database, caller: Caller, character_id: str, version: str) -> Self:
        """Exactly that version if it is a published one, and else the working copy as it is now."""
        if not version.startswith(PUBLISHED):
            return await cls.open(database, caller, character_id)
        blobs = Namespace(caller.namespace).character(character_id).blobs
        if (manifest := await _read_record(database, blobs, version.removeprefix(PUBLISHED))) is None:
            await current_version(database, caller, character_id)
            raise Conflict(f"That version of {character_id!r} is gone. PATCH the conversation with another `version`.")
        return cls(database, caller, character_id, replace(decode_character(manifest), version=version))

    async def at(self, caller: Caller, pin: Pin | None) -> Self:
        return self if pin is None else await self.open_at(self._database, caller, self.id, pin.version)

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
        await loading.make_room(self.info(path).size)
        content: bytes | None = await self._database.call("HGET", self._keys.blobs, digest)
        if content is None:
            raise Stale
        return content

    def put(self, path: str, content: bytes) -> None:
        self.index[path] = info = FileInfo.of(content)
        self._unsaved[info.digest] = content

    async def put_all(self, files: Mapping[str, bytes]) -> None:
        """As `put`, without holding up the loop."""
        async for path, content in pacing.paced(files.items()):
            await pacing.aside(pacing.items_in(content), self.put, path, content)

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

    def publish(self, caller: Caller, note: str | None) -> Publication:
        """Freeze the saved files. It takes `save` to keep that."""
        before, limit = self._published, caller.later_limits.character_versions
        if len(before.listed) >= limit:
            raise TooLarge(
                f"A character may have {limit:,} published versions (limit character_versions). "
                "Delete one that no conversation plays."
            )
        manifest = msgspec.json.encode(replace(self.record, published=Publications()))
        info, blobs = FileInfo.of(manifest), dict(before.blobs)
        self._unsaved[info.digest] = manifest
        for digest, size in {info, *self.record.files.values()}:
            blobs[digest] = Frozen(size, blobs[digest].uses + 1 if digest in blobs else 1)
        new = Publication(Pin(before.last + 1, info.digest), note, datetime.now(UTC))
        self._published = Publications([*before.listed, new], new.pin.number, blobs)
        return new

    def withdraw(self, pin: Pin, its_files: Mapping[str, FileInfo]) -> None:
        """Delete a published version. It takes `save` to keep that."""
        before, released = self._published, {pin.manifest, *(info.digest for info in its_files.values())}
        blobs = {
            digest: Frozen(size, left)
            for digest, (size, uses) in before.blobs.items()
            if (left := uses - (digest in released))
        }
        self._published = Publications([each for each in before.listed if each.pin != pin], before.last, blobs)

    def save(self, transaction: Transaction, caller: Caller, view: CharacterView) -> None:
        before = self.saved
        record = CharacterRecord(version=secrets.token_hex(8), files=self.index, view=view, published=self._published)
        transaction.require(self._keys.root, "version", before.version if before else None)
        tenants.require(transaction, caller.tenant, caller.namespace)
        had, has = before.digests if before else set(), record.digests
        transaction.add_many("HDEL", self._keys.blobs, list(had - has))
        transaction.add_many(
            "HSET",
            self._keys.blobs,
            [part for digest in has - had for part in (digest, self._unsaved[digest])],
        )
        encoded = msgspec.json.encode(record)
        transaction.add("HSET", self._keys.root, "record", encoded, "version", record.version)
        transaction.copy_everywhere("HSET", self._keys.root, "version", record.version)
        transaction.touch(self._keys.root, "blobs", had ^ has)
        transaction.add("ZADD", self._namespace.characters, 0, self.id)
        transaction.charge(self._namespace, growth := record.bytes - (before.bytes if before else 0), caller.limits)
        # Paths, and what the workers made of the files, are in the record.
        longer = len(encoded) - (len(msgspec.json.encode(before)) if before else 0)
        if growth > 0 or longer > 0:
            transaction.require_room(caller, is_new=before is None, more=max(0, longer))


async def current_version(database: Database, caller: Caller, character_id: str) -> str:
    version = await database.call("HGET", Namespace(caller.namespace).character(character_id).root, "version")
    if version is None:
        raise NotFound.named("character", character_id)
    return str(version, "ascii")


async def existing(database: Database, caller: Caller, character_ids: Sequence[str]) -> list[str]:
    index = Namespace(caller.namespace).characters
    scores = await database.call("ZMSCORE", index, *character_ids) if character_ids else []
    return [name for name, score in zip(character_ids, scores, strict=True) if score is not None]
