"""Snapshots on disk. Everything here blocks, so call it in a thread."""

import fcntl
import os
import re
import secrets
import shutil
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import datetime
from hashlib import sha256
from pathlib import Path
from typing import Annotated, BinaryIO, Self, TypeVar

import msgspec
from msgspec import Meta, Struct

from storystate import exact_json
from storystate.settings import StartupError
from storystate.storage.redis.format import FORMAT_VERSION
from storystate.storage.snapshots.entries import Entry, decode_entries, encode_entries
from storystate.storage.snapshots.owners import Kind, Owner

MANIFEST, ORIGIN = "manifest.json", "origin.json"
# Owners share a lock by the first digit of their digest. A fixed set never has to be cleaned up.
LOCKS = (*"0123456789abcdef", "origin")

T = TypeVar("T")
_HEX = re.compile("[0-9a-f]+")


class Damaged(Exception):
    def __init__(self, file: Path, fault: str) -> None:
        super().__init__(f"{file} {fault}")


class Part(Struct):
    file: Annotated[str, Meta(pattern=r"^[0-9a-f-]+\.json$")]
    bytes: int
    sha256: str


class Step(Struct):
    """What one snapshot added. The steps up to any one of them give a state that the owner really had."""

    time: datetime
    parts: list[Part]

    @property
    def bytes(self) -> int:
        return sum(part.bytes for part in self.parts)


class Manifest(Struct):
    format: int
    # Also kept in Redis. Changes may be added only while the two agree.
    token: str
    last_event: int
    steps: Annotated[list[Step], Meta(min_length=1)]

    @property
    def parts(self) -> list[Part]:
        return [part for step in self.steps for part in step.parts]


class Origin(Struct):
    format: int
    id: str
    # Counts up while snapshots are written, here and in Redis. `time` is when it last did.
    generation: int = 0
    time: datetime | None = None

    @classmethod
    def new(cls) -> Self:
        return cls(FORMAT_VERSION, secrets.token_hex(8))


class _Versioned(Struct):
    format: int


class OwnerFolder:
    def __init__(self, top: Path, owner: Owner) -> None:
        self._top = top
        self.path = top / owner.path
        # A folder comes and goes under this name, so that one without a manifest is surely damaged.
        self._draft = self.path.with_suffix(".draft")

    def manifest(self) -> Manifest:
        return _read_versioned(self.path / MANIFEST, Manifest)

    def intact_manifest(self) -> Manifest | None:
        """None unless every file is there at its full length. Checksums are left to `read`."""
        with suppress(Damaged, OSError):
            manifest = self.manifest()
            if all((self.path / part.file).stat().st_size == part.bytes for part in manifest.parts):
                return manifest
        return None

    def read(self, part: Part) -> list[Entry]:
        file = self.path / part.file
        content = _read(file)
        if sha256(content).hexdigest() != part.sha256:
            raise Damaged(file, "does not match its checksum")
        try:
            return decode_entries(content)
        except msgspec.DecodeError as error:
            raise Damaged(file, f"is not a snapshot file ({error})") from None

    def write(self, name: str, entries: Iterable[Entry]) -> Part:
        content, folder = encode_entries(entries), self._working()
        _make_folder(folder)
        _write(folder / name, content)
        return Part(name, len(content), sha256(content).hexdigest())

    def publish(self, manifest: Manifest) -> None:
        """The one step at which a snapshot takes the place of the one before."""
        folder = self._working()
        _replace(folder / MANIFEST, manifest)
        if folder == self._draft:
            folder.rename(self.path)
            _sync(self.path.parent)
        self.tidy()

    def tidy(self) -> None:
        """Remove what the manifest does not name: replaced parts, and those of a snapshot that failed."""
        self._remove_draft()
        with suppress(Damaged):
            named = {MANIFEST, *(part.file for part in self.manifest().parts)}
            for file in self.path.iterdir():
                if file.name not in named:
                    file.unlink()

    def remove(self) -> None:
        self._remove_draft()
        if self.path.exists():
            self.path.rename(self._draft)
            _sync(self.path.parent)
            self._remove_draft()
        # Only empty folders go.
        with suppress(OSError):
            for parent in self.path.relative_to(self._top).parents[:-1]:
                (self._top / parent).rmdir()

    def _working(self) -> Path:
        return self.path if self.path.exists() else self._draft

    def _remove_draft(self) -> None:
        if self._draft.exists():
            shutil.rmtree(self._draft)


class SnapshotFolder:
    def __init__(self, data_dir: Path) -> None:
        self.path = data_dir / "snapshots"

    def of(self, owner: Owner) -> OwnerFolder:
        return OwnerFolder(self.path, owner)

    def owners(self) -> Iterator[Owner]:
        """Each comes after those that it belongs to."""
        outside: tuple[Kind, ...] = ("tenants", "keys")
        inside: tuple[Kind, ...] = ("characters", "shared", "conversations", "signers", "limits", "tallies")
        for kind in outside:
            yield from (Owner(kind, None, digest) for digest in _hex_names(self.path / kind))
        for namespace in _hex_names(self.path / "stories"):
            for kind in inside:
                folder = self.path / "stories" / namespace / kind
                yield from (Owner(kind, namespace, digest) for digest in _hex_names(folder))

    def is_empty(self) -> bool:
        return next(self.owners(), None) is None

    def origin(self) -> Origin:
        return _read_versioned(self.path / ORIGIN, Origin)

    def set_origin(self, origin: Origin) -> None:
        _replace(self.path / ORIGIN, origin)

    def try_lock(self, name: str) -> BinaryIO | None:
        """Held until the file is closed or its process dies. Unlike a lease, it outlasts a stall of its holder."""
        file = self.path / "locks" / name
        if not file.exists():
            # All at once, because deletions need their locks on a full disk too.
            _make_folder(file.parent)
            for each in LOCKS:
                file.with_name(each).touch()
        lock = file.open("ab")
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            lock.close()
            return None
        return lock


def _hex_names(folder: Path) -> list[str]:
    try:
        return sorted(child.name for child in folder.iterdir() if _HEX.fullmatch(child.name))
    except FileNotFoundError:
        return []


def _read(file: Path) -> bytes:
    try:
        return file.read_bytes()
    except FileNotFoundError:
        raise Damaged(file, "is missing") from None
    except OSError as error:
        raise Damaged(file, f"cannot be read ({error.strerror})") from None


def _read_versioned(file: Path, kind: type[T]) -> T:
    content = _read(file)
    try:
        if (found := msgspec.json.decode(content, type=_Versioned).format) == FORMAT_VERSION:
            return msgspec.json.decode(content, type=kind)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise Damaged(file, f"cannot be understood ({error})") from None
    fault = f"has format {found}, and this release reads format {FORMAT_VERSION}"
    raise StartupError(f"{file} {fault}. Upgrade StoryState.") if kind is Origin else Damaged(file, fault)


def _make_folder(folder: Path) -> None:
    if not folder.is_dir():
        _make_folder(folder.parent)
        folder.mkdir(mode=0o700, exist_ok=True)
        _sync(folder.parent)


def _write(file: Path, content: bytes) -> None:
    with open(file, "wb", opener=lambda path, flags: os.open(path, flags, 0o600)) as output:
        output.write(content)
        output.flush()
        os.fsync(output.fileno())


def _replace(file: Path, value: Struct) -> None:
    draft = file.with_suffix(".draft")
    _write(draft, exact_json.as_file(value))
    # The names of new parts must be on disk before a manifest that lists them is.
    _sync(file.parent)
    draft.replace(file)
    _sync(file.parent)


def _sync(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
