"""A character's lorebooks as the one `character_book` that a card has."""

import re
from collections.abc import Mapping
from decimal import Decimal

from storystate_workers.agents.lorebook.reading import flag_in, listed_keys
from storystate_workers.engine.config import Config
from storystate_workers.engine.texts import read_json
from storystate_workers.importing import cards, lorebooks
from storystate_workers.importing.documents import Json, checked, object_in, objects_in, whole_number
from storystate_workers.importing.lorebooks import Entry, Lorebook

AT_DEPTH = 4

# From World Info's names to a card's.
_FIELDS = {"uid": "id", "key": "keys", "keysecondary": "secondary_keys", "order": "insertion_order"}
_CARD_FIELDS = {*_FIELDS.values(), "content", "comment", "name", "constant", "selective", "enabled", "priority"}
_CARD_FIELDS |= {"case_sensitive", "use_regex"}
# SillyTavern keeps World Info's other fields among an entry's extensions: these as they are, the rest in snake case.
_AS_THEY_ARE = {"selectiveLogic", "useProbability", "addMemo", "characterFilter"}
_BOOK_SETTINGS = {"scanDepth": "scan_depth", "recursive": "recursive_scanning"}
_ENTRY_SETTINGS = {"caseSensitive": "case_sensitive", "matchWholeWords": "match_whole_words"}
_FLAGS = ("constant", "selective", "case_sensitive", "enabled", "use_regex")
_PATTERN = re.compile(r"/.+/[a-z]*", re.DOTALL)


def one_book(files: Mapping[str, bytes], config: Config, imported: Json, notes: list[Json]) -> Json | None:
    """`notes` become constant entries at their depths."""
    books = [
        _with_settings(_as_v3(lorebooks.book_in(read_json(path, files[path], None))), entry.config)
        for entry in config.entries
        if entry.implemented_by == lorebooks.BOOK_AGENT and (path := entry.context_file or "") in files
    ]
    if imported and _is_only_in_the_card(imported, config):
        books = [_as_v3(imported), *books] if not books or objects_in(imported.get("entries")) else books
    if notes:
        books.append({"extensions": {}, "entries": list(map(_note_as_entry, notes))})
    if len(books) <= 1:
        return books[0] if books else None
    entries = [_standing_alone(entry, book) for book in books for entry in book["entries"]]
    fields = {key: value for key, value in books[0].items() if key not in _BOOK_SETTINGS.values()}
    return fields | {"entries": [entry | {"id": place} for place, entry in enumerate(entries)]}


def without_decorators(book: Json) -> Json:
    """For V2, whose readers would show them to the model."""
    entries = []
    for written in book["entries"]:
        content, fields, _ = Entry(written["content"]).decorated
        changes = {"constant": True} if fields.get("forced") else {"enabled": False} if fields.get("off") else {}
        entries.append(written | changes | {"content": content})
    return book | {"entries": entries}


def _is_only_in_the_card(book: Json, config: Config) -> bool:
    """An import adds no agent for a book without a live entry, and once it added only the search."""
    search, played = lorebooks.places(cards.LORE_TOOL)
    agents = {entry.id for entry in config.entries}
    if played in agents:
        return False
    return search in agents or not checked("The card's lorebook", book, Lorebook).in_use()


def _as_v3(book: Json) -> Json:
    # SillyTavern keeps the card's book there, as it was before any edit.
    fields = {key: value for key, value in book.items() if value is not None and key != "originalData"}
    entries = [_entry_as_v3(entry) for entry in objects_in(book.get("entries"))]
    return fields | {"extensions": object_in(book.get("extensions")), "entries": entries}


def _entry_as_v3(written: Json) -> Json:
    entry = _from_world_info(written) if "key" in written or "uid" in written else written
    entry = entry | {name: flag_in(entry[name]) for name in _FLAGS if name in entry}
    entry = {key: value for key, value in entry.items() if value is not None}
    entry |= {name: listed_keys(entry[name]) for name in ("keys", "secondary_keys") if name in entry}
    if entry.get("position", "before_char") not in ("before_char", "after_char"):
        entry["extensions"] = {"position": entry.pop("position")} | object_in(entry.get("extensions"))
    keys, order = entry.get("keys", []), entry.get("insertion_order")
    return entry | {
        "keys": keys,
        "content": str(entry.get("content", "")),
        "extensions": object_in(entry.get("extensions")),
        "enabled": entry.get("enabled", True),
        "insertion_order": order if isinstance(order, Decimal) else whole_number(order, 100),
        "use_regex": entry.get("use_regex", any(map(_PATTERN.fullmatch, keys))),
    }


def _from_world_info(written: Json) -> Json:
    entry: Json = {key: value for key, value in written.items() if key in _CARD_FIELDS}
    # World Info takes an entry that does not say so as selective, and a card does not.
    entry["selective"] = flag_in(written.get("selective")) is not False
    entry |= {new: written[old] for old, new in _FIELDS.items() if old in written}
    rest = {
        key: value for key, value in written.items() if key not in {*_CARD_FIELDS, *_FIELDS, "disable", "extensions"}
    }
    entry["extensions"] = object_in(written.get("extensions")) | {_in_card(key): value for key, value in rest.items()}
    # It tells a reader that `use_regex` means only the keys in slashes.
    entry["extensions"].setdefault("position", 0)
    entry["enabled"] = flag_in(written.get("enabled")) is not False and not flag_in(written.get("disable"))
    entry["position"] = "after_char" if written.get("position") not in (None, 0, "before_char") else "before_char"
    if isinstance(written.get("caseSensitive"), bool):
        entry["case_sensitive"] = written["caseSensitive"]
    return entry


def _in_card(name: str) -> str:
    return name if name in _AS_THEY_ARE else re.sub("(?<=[a-z])[A-Z]", r"_\g<0>", name).lower()


def _with_settings(book: Json, settings: Json) -> Json:
    """Those of the agent's entry in the config."""
    for entry in book["entries"]:
        for setting, name in _ENTRY_SETTINGS.items():
            if setting in settings and entry["extensions"].get(name) is None:
                entry["extensions"][name] = entry.get(name, settings[setting])
    return book | {name: settings[setting] for setting, name in _BOOK_SETTINGS.items() if setting in settings}


def _standing_alone(entry: Json, book: Json) -> Json:
    """With what its book said for all of its entries."""
    extensions = dict(entry["extensions"])
    if "scan_depth" in book and extensions.get("scan_depth") is None:
        extensions["scan_depth"] = book["scan_depth"]
    if book.get("recursive_scanning") is False:
        extensions["exclude_recursion"] = True
    return entry | {"extensions": extensions}


def _note_as_entry(note: Json) -> Json:
    role = cards.ROLES.index(note["role"]) if note["role"] in cards.ROLES else 0
    place = {"position": AT_DEPTH, "depth": note["depth"], "role": role, "prevent_recursion": True}
    return _entry_as_v3({"content": note["text"], "constant": True, "extensions": place | {cards.NOTE_MARK: True}})
