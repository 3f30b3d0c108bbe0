"""Ids that are made from names, and finding the item that a model means."""

import unicodedata
from collections.abc import Callable, Sequence
from hashlib import blake2b
from typing import Any, TypeVar

from storystate_workers.engine.failures import AgentError, InvalidStore
from storystate_workers.engine.parts import Item, Table

T = TypeVar("T")

LONGEST_ID = 60
MOST_IDS_LISTED = 50


def id_from(name: str) -> str:
    """`Pizza delivery!` gives `pizza_delivery`. Letters of every script, their marks and emoji are kept."""
    folded = unicodedata.normalize("NFKC", name).casefold()
    made = "_".join("".join(character if _is_kept(character) else " " for character in folded).split())
    if 0 < len(made) <= LONGEST_ID:
        return made
    # The digest keeps names apart that differ only in what was dropped.
    digest = blake2b((made or folded).encode(), digest_size=3).hexdigest()
    return f"{made[:LONGEST_ID].rstrip('_')}_{digest}".lstrip("_")


async def candidates(table: Table[T], text: str, title: Callable[[T], str] | None) -> list[Item[T]]:
    """The item with exactly this id, or else all whose id or title is the same apart from case and punctuation."""
    if exact := await table.find(text):
        return [exact]
    wanted = id_from(text)
    items = await table.items()
    return [item for item in items if wanted == id_from(item.key) or (title and wanted == id_from(title(item.value)))]


async def resolve(table: Table[T], text: str, title: Callable[[T], str] | None, what: str) -> Item[T]:
    found = await candidates(table, text, title)
    if len(found) == 1:
        return found[0]
    raise ambiguous(text, found) if found else await unknown(text, what, table)


def ambiguous(text: str, found: Sequence[Item[Any]]) -> AgentError:
    return AgentError(f"{text!r} could mean {_listed([item.key for item in found], len(found))}. Give one exact id.")


async def unknown(text: str, what: str, *tables: Table[Any]) -> AgentError:
    keys = [item.key for table in tables for item in await table.items(MOST_IDS_LISTED, reverse=True)]
    valid = f"Use one of: {_listed(keys, sum([await table.count() for table in tables]))}."
    return AgentError(f"There is no {what} {text!r}. {valid if keys else 'There are none.'}")


async def check_apart(first: Table[Any], second: Table[Any]) -> None:
    """For two tables between which items move."""
    if both := (await first.dump()).keys() & (await second.dump()).keys():
        raise InvalidStore(f"The id {min(both)!r} is in both {first.name} and {second.name}. Keep one.")


def _is_kept(character: str) -> bool:
    category = unicodedata.category(character)
    return category[0] in "LMN" or category == "So"


def _listed(keys: list[str], total: int) -> str:
    more = f" and {total - MOST_IDS_LISTED:,} more" if total > MOST_IDS_LISTED else ""
    return ", ".join(keys[:MOST_IDS_LISTED]) + more
