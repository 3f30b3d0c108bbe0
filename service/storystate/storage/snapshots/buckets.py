"""Snapshots in an object store. Everything here blocks, so call it in a thread.

A request costs far more than its bytes do, so an owner has one object: its manifest, with the parts inside. Only what
does not fit gets objects of its own. Each put names the version that it replaces, so a writer that stalled cannot undo
a later one's work.
"""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from hashlib import sha256
from typing import TYPE_CHECKING, Any, cast, get_args
from urllib.parse import urlsplit

import msgspec
from msgspec import Struct
from obstore import exceptions
from obstore.store import from_url

from storystate import exact_json
from storystate.settings import StartupError
from storystate.storage.snapshots import packing
from storystate.storage.snapshots.entries import Entry
from storystate.storage.snapshots.owners import OUTSIDE, Kind, Owner
from storystate.storage.snapshots.stores import (
    ORIGIN,
    Damaged,
    Manifest,
    Missing,
    Origin,
    Part,
    Postponed,
    decode_versioned,
    part_name,
)

if TYPE_CHECKING:
    from obstore import PutMode

ENDPOINT_VARIABLES = {
    "s3": ("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_ENDPOINT"),
    "gs": ("GOOGLE_BASE_URL",),
    "az": ("AZURE_STORAGE_ENDPOINT", "AZURE_ENDPOINT"),
}
# Each save reads and writes the owner's object whole, which is cheap up to about this size.
INSIDE_BYTES = 256 * 1024
# A read fails after this long without a byte. An upload is silent until it ends, so only the second limit is for puts.
SILENCE = timedelta(seconds=10)
LONGEST_REQUEST = timedelta(seconds=30)

_MAGIC = b"StoryState pack 1\n"
_FIRST_PART = part_name(0, 0, "").removesuffix(".json")
_CHECKSUM_BYTES = sha256().digest_size
_OWNER = re.compile(rf"(?:stories/([0-9a-f]+)/)?({'|'.join(get_args(Kind))})/([0-9a-f]+)\.pack")


class _Pack(Struct, array_like=True):
    manifest: Manifest
    # By the names of their files.
    inside: dict[str, bytes]
    # Objects that it has replaced. Its writer may have died before deleting them.
    spare: list[str]


_decode_pack = msgspec.msgpack.Decoder(_Pack).decode


class Objects:
    """The few requests that snapshots need, with failures as `OSError`."""

    def __init__(self, url: str) -> None:
        address = urlsplit(url)
        if address.scheme not in ENDPOINT_VARIABLES or not address.hostname or "@" in address.netloc:
            raise StartupError(
                "A bucket's URL is s3://BUCKET/PREFIX, gs://BUCKET/PREFIX or az://CONTAINER/PREFIX. "
                "Keys and endpoints go in the provider's own variables, such as AWS_ACCESS_KEY_ID."
            )
        self.url = url.rstrip("/")
        options: Any = {"timeout": LONGEST_REQUEST}
        if any(os.environ.get(name, "").startswith("http://") for name in ENDPOINT_VARIABLES[address.scheme]):
            # As AWS's own clients do. obstore would want a second variable.
            options["allow_http"] = True
        try:
            # Few retries, since the next round tries again, and a request may be waiting.
            retries: Any = {"max_retries": 3, "retry_timeout": SILENCE / 2}
            self._uploads = from_url(self.url, client_options=options, retry_config=retries)
            self._store = from_url(self.url, client_options=options | {"read_timeout": SILENCE}, retry_config=retries)
        except (exceptions.BaseError, ValueError) as error:
            raise StartupError(f"Cannot use {self.url}: {_cause(error)}") from None

    def get(self, name: str) -> tuple[bytes | None, "PutMode"]:
        """Also returns the condition under which a put replaces just what was read."""
        with self._failing(), suppress(FileNotFoundError):
            found = self._store.get(name)
            version: Any = {mark: found.meta[mark] for mark in ("e_tag", "version") if found.meta[mark]}
            return bytes(found.bytes()), version
        return None, "create"

    def put(self, name: str, content: bytes, condition: "PutMode") -> None:
        with self._failing():
            try:
                # An upload in parts that breaks off would leave bytes that no listing shows.
                self._uploads.put(name, content, mode=condition, use_multipart=False)
            except (exceptions.PreconditionError, exceptions.AlreadyExistsError):
                raise Postponed from None

    def delete(self, names: Iterable[str]) -> None:
        for name in names:
            with self._failing(), suppress(FileNotFoundError):
                self._store.delete(name)

    def names(self, folder: str) -> Iterator[str]:
        with self._failing():
            for page in self._store.list(folder):
                yield from (each["path"] for each in page)

    @contextmanager
    def _failing(self) -> Iterator[None]:
        try:
            yield
        except exceptions.BaseError as error:
            raise OSError(_cause(error)) from None


class OwnerObjects:
    def __init__(self, objects: Objects, owner: Owner) -> None:
        self._objects = objects
        self._name, self._outside = f"{owner.path}.pack", str(owner.path)
        self.path = f"{objects.url}/{self._name}"
        self._inside: dict[str, bytes] = {}
        self._spare: list[str] = []
        self._condition: PutMode = "create"
        self._is_new, self._is_afresh = True, False

    def manifest(self) -> Manifest:
        self._is_new = False
        content, self._condition = self._objects.get(self._name)
        if content is None:
            raise Missing(self.path)
        body = content[len(_MAGIC) + _CHECKSUM_BYTES :]
        if content != self._sealed(body):
            raise Damaged(self.path, "does not match its checksum")
        try:
            pack = _decode_pack(body)
        except msgspec.DecodeError as error:
            raise Damaged(self.path, f"cannot be understood ({error})") from None
        self._inside, self._spare = pack.inside, pack.spare
        return pack.manifest

    def intact_manifest(self) -> Manifest | None:
        with suppress(Damaged):
            return self.manifest()
        return None

    def read(self, part: Part) -> list[Entry]:
        name, place = f"{self._outside}/{part.file}", self.path
        if (content := self._inside.get(part.file)) is None:
            content, place = self._objects.get(name)[0], f"{self._objects.url}/{name}"
        if content is None:
            raise Damaged(place, "is missing")
        if sha256(content).hexdigest() != part.sha256:
            raise Damaged(place, "does not match its checksum")
        try:
            return packing.unpack(content)
        except ValueError as error:
            raise Damaged(place, f"is not a snapshot ({error})") from None

    def write(self, name: str, entries: Iterable[Entry]) -> Part:
        if name.startswith(_FIRST_PART):
            self._inside, self._is_afresh = {}, True
        content, file = packing.pack(entries), f"{name.removesuffix('.json')}.zst"
        if len(content) + sum(map(len, self._inside.values())) <= INSIDE_BYTES:
            self._inside[file] = content
        else:
            self._objects.put(f"{self._outside}/{file}", content, "overwrite")
        return Part(file, len(content), sha256(content).hexdigest())

    def publish(self, manifest: Manifest) -> None:
        named = {part.file for part in manifest.parts}
        pack = _Pack(manifest, {file: content for file, content in self._inside.items() if file in named}, [])
        if not self._is_afresh:
            self._objects.delete(self._spare)
        elif not self._is_new:
            # Listed before the put, whose success shows that none of these belongs to a writer who could still publish.
            pack.spare = [name for name in self._objects.names(self._outside) if name.rpartition("/")[2] not in named]
        self._objects.put(self._name, self._sealed(msgspec.msgpack.encode(pack)), self._condition)
        self._objects.delete(pack.spare)

    def tidy(self) -> None:
        """A put that failed may yet arrive, and need its parts. They are left to the next snapshot."""

    def remove(self) -> None:
        self._objects.delete([self._name, *self._objects.names(self._outside)])

    def _sealed(self, body: bytes) -> bytes:
        """The checksum covers the name, so that one owner's object cannot pass for another's."""
        return _MAGIC + sha256(self._name.encode() + body).digest() + body


class SnapshotBucket:
    late_seconds = 120

    def __init__(self, url: str) -> None:
        self._objects = Objects(url)
        self.path = self._objects.url
        self._origin_condition: PutMode = "create"

    def of(self, owner: Owner) -> OwnerObjects:
        return OwnerObjects(self._objects, owner)

    def owners(self) -> Iterator[Owner]:
        for folder in (*OUTSIDE, "stories"):
            for name in self._objects.names(folder):
                if found := _OWNER.fullmatch(name):
                    yield Owner(cast(Kind, found[2]), found[1], found[3])

    def is_empty(self) -> bool:
        return next(self.owners(), None) is None

    def origin(self) -> Origin:
        content, self._origin_condition = self._objects.get(ORIGIN)
        if content is None:
            raise Missing(f"{self.path}/{ORIGIN}")
        return decode_versioned(f"{self.path}/{ORIGIN}", content, Origin)

    def set_origin(self, origin: Origin) -> None:
        """In place of the one that was last read."""
        self._objects.put(ORIGIN, exact_json.as_file(origin), self._origin_condition)


def _cause(error: Exception) -> str:
    """obstore adds a dump of its own structures."""
    return " ".join(str(error).partition("\n\nDebug source")[0].split())
