"""What gets a snapshot of its own. A folder is named after a Redis key, so it holds only lower-case hex digits."""

from pathlib import PurePosixPath
from typing import Literal, NamedTuple, Self, cast

from storystate.storage import keys

Kind = Literal["tenants", "keys", "characters", "shared", "conversations", "signers", "limits", "tallies"]
# The kinds that lie in no namespace.
OUTSIDE: tuple[Kind, ...] = ("tenants", "keys")

_SECTIONS: dict[Kind, tuple[str, ...]] = {
    "characters": ("blobs",),
    "tallies": ("rows",),
    "shared": ("state",),
    "conversations": ("state", "records", "journal"),
}


class Owner(NamedTuple):
    kind: Kind
    # None for tenants and keys, which are found before the namespace is known.
    namespace: str | None
    digest: str

    @classmethod
    def of(cls, root: str) -> Self:
        kind, namespace, digest = keys.parts_of(root)
        return cls(cast(Kind, kind), namespace, digest)

    @property
    def root(self) -> str:
        return keys.owner_root(*self)

    @property
    def sections(self) -> tuple[str, ...]:
        """The hashes that it has beside its record."""
        return _SECTIONS.get(self.kind, ())

    @property
    def path(self) -> PurePosixPath:
        within = () if self.namespace is None else ("stories", self.namespace)
        return PurePosixPath(*within, self.kind, self.digest)
