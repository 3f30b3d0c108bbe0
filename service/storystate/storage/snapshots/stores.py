"""What a place for snapshots offers, be it a folder or a bucket. Everything here blocks, so call it in a thread.

A store that cannot be reached or written raises `OSError`.
"""

import secrets
from collections.abc import Iterable, Iterator
from datetime import datetime
from pathlib import Path
from typing import Annotated, Protocol, Self, TypeVar

import msgspec
from msgspec import UNSET, Meta, Struct, UnsetType

from storystate.settings import StartupError
from storystate.storage.redis.format import FORMAT_VERSION
from storystate.storage.snapshots.entries import Entry
from storystate.storage.snapshots.owners import Owner

ORIGIN = "origin.json"

T = TypeVar("T")
# A path or a URL, for messages.
Place = Path | str


class Damaged(Exception):
    def __init__(self, file: Place, fault: str) -> None:
        super().__init__(f"{file} {fault}")


class Missing(Damaged):
    """The store has no snapshot of this owner, or no origin."""

    def __init__(self, file: Place) -> None:
        super().__init__(file, "is missing")


class Postponed(Exception):
    """Another writer was in the way. The owner stays listed as unsaved."""


class Part(Struct):
    file: Annotated[str, Meta(pattern=r"^[0-9a-f-]+\.(json|zst)$")]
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
    # While snapshots are being moved here, the id of the store that they come from.
    copy_of: str | UnsetType = UNSET

    @classmethod
    def new(cls) -> Self:
        return cls(FORMAT_VERSION, secrets.token_hex(8))


class OwnerFiles(Protocol):
    """One owner's snapshot, for one reading or writing. That begins with the manifest, unless the owner is new."""

    @property
    def path(self) -> Place: ...

    def manifest(self) -> Manifest: ...

    def intact_manifest(self) -> Manifest | None:
        """None unless there is one that steps can be added to."""

    def read(self, part: Part) -> list[Entry]: ...

    def write(self, name: str, entries: Iterable[Entry]) -> Part:
        """The part counts for nothing until a manifest that names it is published."""

    def publish(self, manifest: Manifest) -> None:
        """The one step at which a snapshot takes the place of the one before."""

    def tidy(self) -> None:
        """Remove what a snapshot that failed has left, as far as that is safe."""

    def remove(self) -> None: ...


class Store(Protocol):
    # For how long a write may still take effect after its writer has given up, or died.
    late_seconds: int

    @property
    def path(self) -> Place: ...

    def of(self, owner: Owner) -> OwnerFiles: ...

    def owners(self) -> Iterator[Owner]:
        """Tenants and keys come before what lies in a namespace."""

    def is_empty(self) -> bool: ...

    def origin(self) -> Origin: ...

    def set_origin(self, origin: Origin) -> None: ...


def part_name(step: int, number: int, token: str) -> str:
    return f"{step:03}-{number:04}-{token}.json"


class _Versioned(Struct):
    format: int


def decode_versioned(file: Place, content: bytes, kind: type[T]) -> T:
    try:
        if (found := msgspec.json.decode(content, type=_Versioned).format) == FORMAT_VERSION:
            return msgspec.json.decode(content, type=kind)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise Damaged(file, f"cannot be understood ({error})") from None
    fault = f"has format {found}, and this release reads format {FORMAT_VERSION}"
    raise StartupError(f"{file} {fault}. Upgrade StoryState.") if kind is Origin else Damaged(file, fault)
