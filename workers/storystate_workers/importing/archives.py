"""Unpacking a zip into memory."""

import io
import lzma
import re
import stat
import zipfile
import zlib
from collections.abc import Collection, Iterator
from contextlib import contextmanager

from storystate.cards import portable_path
from storystate.contracts.importing import FOLDER_ICON, is_shared
from storystate.contracts.limits import Limits
from storystate.contracts.names import path_fault
from storystate.errors import Invalid, TooLarge
from storystate_workers.importing.documents import listed

# Well past what a character may have, since clutter and assets that are left out count too.
MOST_ENTRIES = 100_000

_ENCRYPTED = 0x1
_DIRECTORY_ENTRY = b"PK\x01\x02"
# zipfile lets the errors of its decompressors through, and has none of its own for what it does not support.
_DAMAGE = (zipfile.BadZipFile, zlib.error, lzma.LZMAError, OSError, EOFError, ValueError, NotImplementedError)


def is_zip(content: bytes) -> bool:
    """Also one that is cut short, or that follows a picture, as some CHARX files do."""
    return content.startswith(b"PK") or zipfile.is_zipfile(io.BytesIO(content))


class Archive:
    def __init__(self, content: bytes, limits: Limits) -> None:
        # Counting is far quicker than reading the directory.
        if content.count(_DIRECTORY_ENTRY) > max(MOST_ENTRIES, 4 * limits.character_files):
            raise TooLarge(f"The zip has far more than {limits.character_files:,} files (limit character_files).")
        self._limits = limits
        with _naming_damage():
            self._zip = zipfile.ZipFile(io.BytesIO(content), metadata_encoding="utf-8")
        self.entries = _entries(self._zip)
        # The files that are outside the character's folder.
        self.outside: list[str] = []

    def has(self, *names: str) -> bool:
        """In any folder."""
        return any(path.rpartition("/")[2] in names for path in self.entries)

    def enter(self, *markers: str) -> None:
        """Narrows it to the outermost folder that holds one of the `markers`."""
        root = _root(self.entries, markers)
        self.outside = [path for path in self.entries if not path.startswith(root)]
        self.entries = {path.removeprefix(root): each for path, each in self.entries.items() if path.startswith(root)}

    def read(self, path: str) -> bytes:
        """Inflates no more than the entry declares. One that holds more fails its checksum."""
        if path not in self.entries:
            raise Invalid(f"The zip lacks {path[:200]!r}. Export it again.")
        if (size := self.entries[path].file_size) > self._limits.character_bytes:
            raise TooLarge(
                f"The zip unpacks to more than {self._limits.character_bytes:,} bytes (limit character_bytes)."
            )
        with _naming_damage(), self._zip.open(self.entries[path]) as file:
            return file.read(size + 1)

    def read_all(self) -> dict[str, bytes]:
        _check_sizes(self.entries, self._limits)
        return {path: self.read(path) for path in self.entries}


def unpack(content: bytes, limits: Limits, markers: Collection[str]) -> dict[str, bytes]:
    """The files of the outermost folder that holds one of the `markers`, by their paths in it."""
    archive = Archive(content, limits)
    archive.enter(*markers)
    return archive.read_all()


@contextmanager
def _naming_damage() -> Iterator[None]:
    try:
        yield
    except UnicodeDecodeError as error:
        name = error.object[:200].decode(errors="replace")
        raise Invalid(f"The zip's file name {name!r} is not UTF-8. Rename the file, or zip with UTF-8 names.") from None
    except _DAMAGE as error:
        raise Invalid(f"The zip is damaged, cut short or of an unusual kind ({error}). Make it again.") from None


def _entries(archive: zipfile.ZipFile) -> dict[str, zipfile.ZipInfo]:
    entries = {}
    for entry in archive.infolist():
        path = portable_path(entry.orig_filename)
        if not path or path.endswith("/") or path.rpartition("/")[2] == FOLDER_ICON:
            continue
        if fault := "it is not relative" if re.match("[A-Za-z]:/", path) else path_fault(path):
            raise Invalid(f"The zip has the unsafe path {path[:200]!r}: {fault}. Remove it.")
        if not is_shared(path):
            continue
        if stat.S_IFMT(entry.external_attr >> 16) not in (0, stat.S_IFREG):
            raise Invalid(f"The zip's {path!r} is a link or a special file. Put a plain file in its place.")
        if entry.flag_bits & _ENCRYPTED:
            raise Invalid(f"The zip's {path!r} is encrypted. Make the zip without a password.")
        if path in entries:
            raise Invalid(f"The zip has {path!r} twice. Keep one.")
        entries[path] = entry
    return entries


def _root(entries: dict[str, zipfile.ZipInfo], markers: Collection[str]) -> str:
    folders = {path.removesuffix(name) for path in entries if (name := path.rpartition("/")[2]) in markers}
    if not folders:
        held = f" It has {listed(entries)}." if entries else ""
        raise Invalid(f"The zip has no {' or '.join(markers)}, so it holds no character.{held}")
    root, *others = sorted(folders, key=lambda folder: (folder.count("/"), folder))
    if beside := [folder for folder in others if not folder.startswith(root)]:
        raise Invalid(f"The zip holds more than one character, in {root!r} and {beside[0]!r}. Zip each by itself.")
    return root


def _check_sizes(entries: dict[str, zipfile.ZipInfo], limits: Limits) -> None:
    if len(entries) > limits.character_files:
        raise TooLarge(f"The zip has more than {limits.character_files:,} files (limit character_files).")
    if sum(entry.file_size for entry in entries.values()) > limits.character_bytes:
        raise TooLarge(f"The zip unpacks to more than {limits.character_bytes:,} bytes (limit character_bytes).")
    for path, entry in entries.items():
        if entry.file_size > limits.file_bytes:
            raise TooLarge(f"The zip's {path!r} is larger than {limits.file_bytes:,} bytes (limit file_bytes).")
