"""Entries as a bucket holds them: in columns, like beside like, and compressed."""

from collections.abc import Iterable
from itertools import accumulate, pairwise

import msgspec
import zstandard
from msgspec import Struct

from storystate.storage.snapshots.entries import Entry

# Higher levels take several times as long, for a few percent.
LEVEL = 7


class _Columns(Struct, array_like=True):
    sections: list[str]
    collections: list[str]
    keys: list[str]
    # How far each position is from the one before.
    strides: list[int]
    types: list[str]
    # None for an entry that deletes.
    contents: list[bytes | None]


_decode = msgspec.msgpack.Decoder(_Columns).decode


def pack(entries: Iterable[Entry]) -> bytes:
    last = {(entry.section, entry.collection, entry.key): entry for entry in entries}
    ordered = sorted(last.values(), key=_neighbourhood)
    columns = _Columns(
        [entry.section for entry in ordered],
        [entry.collection for entry in ordered],
        [entry.key for entry in ordered],
        [after - before for before, after in pairwise([0, *(entry.position for entry in ordered)])],
        [entry.type for entry in ordered],
        [None if entry.deleted else entry.content for entry in ordered],
    )
    return zstandard.compress(msgspec.msgpack.encode(columns), LEVEL)


def unpack(packed: bytes) -> list[Entry]:
    """Raises `ValueError` for what `pack` did not make."""
    try:
        columns = _decode(zstandard.decompress(packed))
    except (zstandard.ZstdError, msgspec.DecodeError) as error:
        raise ValueError(error) from None
    names = (columns.sections, columns.collections, columns.keys)
    rows = zip(*names, accumulate(columns.strides), columns.types, columns.contents, strict=True)
    return [
        Entry(section, collection, key, position, kind, base64=content, deleted=content is None)
        for section, collection, key, position, kind, content in rows
    ]


def _neighbourhood(entry: Entry) -> tuple[str, str, int]:
    """An index is many small collections that share the name before a colon. Commits and events have numbers."""
    number = int(entry.key) if not entry.collection and entry.key.isdecimal() else entry.position
    return entry.section, entry.collection.partition(":")[0], number
