"""What gets a snapshot of its own. A folder is named after a Redis key, so it holds only lower-case hex digits."""

import re
from pathlib import PurePosixPath
from typing import Literal, NamedTuple, Self

Kind = Literal["tenants", "keys", "characters", "shared", "conversations"]

_TAGS: dict[Kind, str] = {"tenants": "tenant", "keys": "key", "characters": "ch", "shared": "s", "conversations": "c"}
_KINDS = {tag: kind for kind, tag in _TAGS.items()}
_SECTIONS: dict[Kind, tuple[str, ...]] = {
    "characters": ("blobs",),
    "shared": ("state",),
    "conversations": ("state", "records", "journal"),
}
_ROOT = re.compile(r"ss:(?:t:([0-9a-f]+):)?([a-z]+):([0-9a-f]+)")


class Owner(NamedTuple):
    kind: Kind
    # None for tenants and keys, which are found before the namespace is known.
    namespace: str | None
    digest: str

    @classmethod
    def of(cls, root: str) -> Self:
        parts = _ROOT.fullmatch(root)
        assert parts, root
        return cls(_KINDS[parts[2]], parts[1], parts[3])

    @property
    def root(self) -> str:
        within = "" if self.namespace is None else f"t:{self.namespace}:"
        return f"ss:{within}{_TAGS[self.kind]}:{self.digest}"

    @property
    def sections(self) -> tuple[str, ...]:
        """The hashes that it has beside its record, each under the key `root:section`."""
        return _SECTIONS.get(self.kind, ())

    @property
    def path(self) -> PurePosixPath:
        within = () if self.namespace is None else ("stories", self.namespace)
        return PurePosixPath(*within, self.kind, self.digest)
