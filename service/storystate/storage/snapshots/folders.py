"""Snapshots on disk. Everything here blocks, so call it in a thread."""

import fcntl
import os
import re
import shutil
from collections.abc import Iterable, Iterator
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from typing import BinaryIO, get_args

import msgspec
from msgspec import Struct

from storystate import exact_json
from storystate.storage.snapshots.entries import Entry, decode_entries, encode_entries
from storystate.storage.snapshots.owners import OUTSIDE, Kind, Owner
from storystate.storage.snapshots.stores import ORIGIN, Damaged, Manifest, Missing, Origin, Part, decode_versioned

MANIFEST = "manifest.json"
# Owners share a lock by the first digit of their digest. A fixed set never has to be cleaned up.
LOCKS = (*"0123456789abcdef", "origin")

_HEX = re.compile("[0-9a-f]+")


class OwnerFolder:
    def __init__(self, top: Path, owner: Owner) -> None:
        self._top = top
        self.path = top / owner.path
        # A folder comes and goes under this name, so that one without a manifest is surely damaged.
        self._draft = self.path.with_suffix(".draft")

    def manifest(self) -> Manifest:
        if not self.path.exists():
            raise Missing(self.path)
        return decode_versioned(self.path / MANIFEST, _read(self.path / MANIFEST), Manifest)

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
        if folder == self._draft:
            # Its name need not be on disk before it is renamed.
            _make_folder(folder.parent)
            folder.mkdir(mode=0o700, exist_ok=True)
        _write(folder / name, content)
        return Part(name, len(content), sha256(content).hexdigest())

    def publish(self, manifest: Manifest) -> None:
        """The one step at which a snapshot takes the place of the one before."""
        if self._working() == self._draft:
            _write(self._draft / MANIFEST, exact_json.as_file(manifest))
            _sync(self._draft)
            self._draft.rename(self.path)
            _sync(self.path.parent)
        else:
            _replace(self.path / MANIFEST, manifest)
            self._remove_draft()
        self._keep_only(manifest)

    def tidy(self) -> None:
        """Remove what the manifest does not name: replaced parts, and those of a snapshot that failed."""
        self._remove_draft()
        with suppress(Damaged):
            self._keep_only(self.manifest())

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

    def _keep_only(self, manifest: Manifest) -> None:
        named = {MANIFEST, *(part.file for part in manifest.parts)}
        for file in self.path.iterdir():
            if file.name not in named:
                file.unlink()

    def _working(self) -> Path:
        return self.path if self.path.exists() else self._draft

    def _remove_draft(self) -> None:
        if self._draft.exists():
            shutil.rmtree(self._draft)


class SnapshotFolder:
    late_seconds = 0

    def __init__(self, data_dir: Path) -> None:
        self.path = data_dir / "snapshots"

    def of(self, owner: Owner) -> OwnerFolder:
        return OwnerFolder(self.path, owner)

    def owners(self) -> Iterator[Owner]:
        """Each comes after those that it belongs to."""
        inside = [kind for kind in get_args(Kind) if kind not in OUTSIDE]
        for kind in OUTSIDE:
            yield from (Owner(kind, None, digest) for digest in _hex_names(self.path / kind))
        for namespace in _hex_names(self.path / "stories"):
            for kind in inside:
                folder = self.path / "stories" / namespace / kind
                yield from (Owner(kind, namespace, digest) for digest in _hex_names(folder))

    def is_empty(self) -> bool:
        return next(self.owners(), None) is None

    def origin(self) -> Origin:
        return decode_versioned(self.path / ORIGIN, _read(self.path / ORIGIN), Origin)

    def set_origin(self, origin: Origin) -> None:
        _make_folder(self.path)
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
        raise Damaged(file, f"cannot be read ({error.strerror})") from error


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
