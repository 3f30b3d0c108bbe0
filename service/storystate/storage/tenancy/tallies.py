"""The daily counts of one user, character or model, as they are stored."""

from collections.abc import Iterable
from typing import NamedTuple

import msgspec
from msgspec import Struct

from storystate.contracts.usage import Grouping
from storystate.storage import keys
from storystate.storage.keys import Namespace
from storystate.storage.redis.transaction import Transaction

ROWS = "rows"
KEPT_DAYS = 90
# A request names its model, and some providers take any name.
MOST_MODELS, MODEL_CHARACTERS, OTHER_MODELS = 1000, 200, "(other)"
# What Redis needs beside the names.
TALLY_BYTES, ROW_BYTES = 400, 60
# Workers drop old rows sooner. This is for a tenant that was deleted by a release which knows no tallies.
TOTALS_SECONDS = 2 * KEPT_DAYS * 24 * 3600


class Counts(NamedTuple):
    replies: int = 0
    prompt_tokens: int = 0
    completion_tokens: int = 0
    estimated_tokens: int = 0


class Row(Struct, frozen=True, array_like=True):
    """The name of a tally's row. Only a user's has more than the day."""

    day: str
    character: str | None = None
    model: str = ""


class Tally(Struct, frozen=True):
    by: Grouping
    name: str

    @property
    def bytes(self) -> int:
        """Only a user's counts towards the tenant's storage, since only that can be deleted."""
        return TALLY_BYTES + 2 * len(self.name.encode()) if self.by == "user" else 0

    def bytes_of(self, row: str) -> int:
        return ROW_BYTES + len(row.encode()) if self.by == "user" else 0

    def keys_in(self, namespace: Namespace) -> tuple[str, str, str]:
        """Its root, its rows, and the index that lists it."""
        root = namespace.tally(self.by, self.name)
        return root, keys.section(root, ROWS), namespace.tallies(self.by)


WHOLE_TENANT = Tally("day", "")
decode_tally = msgspec.json.Decoder(Tally).decode
decode_row = msgspec.json.Decoder(Row).decode
decode_counts = msgspec.json.Decoder(Counts).decode


class Charge(NamedTuple):
    """What one request to a model adds to the tallies."""

    tenant: str
    namespace: str
    day: str
    user: str | None
    character: str | None
    model: str
    counts: Counts

    def rows(self) -> list[tuple[Tally, Row]]:
        rows = [(Tally("model", self.model), Row(self.day)), (WHOLE_TENANT, Row(self.day))]
        if self.character:
            rows.append((Tally("character", self.character), Row(self.day)))
        if self.user is not None:
            rows.append((Tally("user", self.user), Row(self.day, self.character, self.model)))
        return rows


class _Addition(Struct):
    """For lua/tallying.lua."""

    rows: str
    index: str
    quota: str
    name: str
    record: str
    row: str
    counts: Counts
    # What the tenant is charged if the tally is new, and if the row is.
    tally_bytes: int
    row_bytes: int


def add_to(transaction: Transaction, namespace: Namespace, tally: Tally, row: Row, counts: Counts) -> None:
    root, rows, index = tally.keys_in(namespace)
    record, field = (msgspec.json.encode(each).decode() for each in (tally, row))
    sizes = tally.bytes, tally.bytes_of(field)
    addition = _Addition(rows, index, namespace.usage, tally.name, record, field, counts, *sizes)
    transaction.add("TALLY", root, msgspec.json.encode(addition))
    transaction.touch(root, ROWS, [field])
    if tally.by != "user":
        let_expire(transaction, root, (root, rows, index))


def let_expire(transaction: Transaction, root: str, totals: Iterable[str]) -> None:
    for key in totals:
        transaction.add("EXPIRE", key, TOTALS_SECONDS, where=root)
