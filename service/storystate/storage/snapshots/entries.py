"""The lines of a snapshot file. A later entry replaces an earlier one with the same section, collection and key."""

from collections.abc import Iterable
from contextlib import suppress

import msgspec
from msgspec import Raw, Struct

from storystate.storage.state import shelves

RECORD, EVENTS, BLOBS, JOURNAL = "record", "events", "blobs", "journal"
# Written when a conversation is archived: see `stubs.Preview`.
PREVIEW = "preview"
SHELVES = ("state", "records")

_NO_VALUE = Raw()
_as_raw = msgspec.json.Decoder(Raw).decode


class Entry(Struct, omit_defaults=True):
    """One stored value. It is in `value` if it is JSON, else in `text` if it is UTF-8, else in `base64`."""

    section: str
    collection: str = ""
    key: str = ""
    position: int = 0
    type: str = ""
    value: Raw = _NO_VALUE
    text: str | None = None
    base64: bytes | None = None
    deleted: bool = False

    @property
    def content(self) -> bytes:
        if self.text is not None:
            return self.text.encode()
        return bytes(self.value) if self.base64 is None else self.base64

    def holding(self, content: bytes) -> "Entry":
        # Space around JSON would not survive, and a character's files are easier to recover from text.
        with suppress(msgspec.DecodeError, RecursionError):
            if self.section != BLOBS and len(raw := _as_raw(content)) == len(content):
                self.value = raw
                return self
        try:
            self.text = content.decode()
        except UnicodeDecodeError:
            self.base64 = content
        return self


decode_entries = msgspec.json.Decoder(list[Entry]).decode


def entry_of(section: str, field: str, stored: bytes | None) -> Entry:
    """From one field of one of an owner's hashes. None stands for a field that is gone."""
    if section not in SHELVES:
        return Entry(section, key=field, deleted=True) if stored is None else Entry(section, key=field).holding(stored)
    if stored is None:
        collection, _, key = field.partition(shelves.SEPARATOR)
        return Entry(section, collection, key, deleted=True)
    collection, key, cell = shelves.parse(field, stored)
    return Entry(section, collection, key, cell.position).holding(cell.value)


def encode_entries(entries: Iterable[Entry]) -> bytes:
    """A JSON array with one entry on each line, so that grep and diff are of use."""
    return b"[\n%b\n]\n" % b",\n".join(map(msgspec.json.encode, entries))


def latest(entries: Iterable[Entry]) -> list[Entry]:
    by_name = {(entry.section, entry.collection, entry.key): entry for entry in entries}
    return [entry for entry in by_name.values() if not entry.deleted]
