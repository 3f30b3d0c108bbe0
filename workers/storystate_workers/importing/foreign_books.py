"""The lorebooks of NovelAI, Agnai and RisuAI, each turned into a card's `character_book`."""

import re
from typing import Any

from storystate_workers.agents.lorebook.reading import listed_keys
from storystate_workers.importing.documents import Json, object_in, objects_in, renamed, whole_number

_NOVELAI_ENTRY = {"text": "content", "displayName": "comment", "enabled": "enabled", "forceActivation": "constant"}
_AGNAI_BOOK = {"name": "name", "description": "description", "entries": "entries", "scanDepth": "scan_depth"}
_AGNAI_BOOK |= {"tokenBudget": "token_budget", "recursiveScanning": "recursive_scanning"}
_AGNAI_ENTRY = {"entry": "content", "keywords": "keys", "weight": "insertion_order", "secondaryKeys": "secondary_keys"}
_AGNAI_ENTRY |= {name: name for name in ("name", "comment", "enabled", "priority", "selective", "constant", "position")}
_RISU_ENTRY = {"content": "content", "comment": "comment", "insertorder": "insertion_order", "alwaysActive": "constant"}
_RISU_ENTRY |= {"selective": "selective", "useRegex": "use_regex"}

_PATTERN_SYNTAX = re.compile(r"[\\^$.*+?()\[\]{}|/]")


def as_book(document: Any, notes: list[str]) -> Any:
    """Any other document is given back as it is."""
    if not isinstance(document, dict):
        return document
    if document.get("type") == "risu" and isinstance(document.get("data"), list):
        return from_risu(document["data"])
    first = next(iter(objects_in(document.get("entries"))), {})
    if "content" in first:
        return document
    if "lorebookVersion" in document or "text" in first:
        return _from_novelai(document, notes)
    if document.get("kind") == "memory" or "entry" in first:
        return _from_agnai(document)
    return document


def from_risu(entries: Any) -> Json:
    # A folder is an entry that only groups others in the editor.
    return _book({}, [_risu_entry(entry) for entry in objects_in(entries) if entry.get("mode") != "folder"])


def _risu_entry(written: Json) -> Json:
    entry = renamed(written, _RISU_ENTRY, "risuai")
    entry |= {"keys": listed_keys(written.get("key")), "secondary_keys": listed_keys(written.get("secondkey"))}
    if written.get("mode") == "constant":
        entry["constant"] = True
    if written.get("activationPercent") is not None:
        entry["extensions"] |= {"probability": written["activationPercent"], "useProbability": True}
    # RisuAI spells it so.
    if object_in(written.get("extentions")).get("risu_case_sensitive"):
        entry["case_sensitive"] = True
    return entry


def _from_agnai(document: Json) -> Json:
    entries = [renamed(entry, _AGNAI_ENTRY, "agnai") for entry in objects_in(document.get("entries"))]
    for entry in entries:
        entry["keys"] = [_wildcards_as_pattern(key) for key in listed_keys(entry.get("keys"))]
    return _book(renamed(document, _AGNAI_BOOK, "agnai"), entries)


def _wildcards_as_pattern(key: str) -> str:
    if "*" not in key and "?" not in key:
        return key
    return "/\\b" + _escaped(key).replace(r"\*", r"\w*").replace(r"\?", r"\w") + "\\b/i"


def _from_novelai(document: Json, notes: list[str]) -> Json:
    off = [each.get("id") for each in objects_in(document.get("categories")) if each.get("enabled") is False]
    entries = []
    for written in objects_in(document.get("entries")):
        entry = renamed(written, _NOVELAI_ENTRY, "novelai")
        entry["keys"] = [_conjunction_as_pattern(key) for key in listed_keys(written.get("keys"))]
        entry["insertion_order"] = whole_number(object_in(written.get("contextConfig")).get("budgetPriority"), 400)
        if written.get("category") and written["category"] in off:
            entry["enabled"] = False
        entries.append(entry)
    notes.append("NovelAI's search ranges, insertion settings, phrase biases and advanced conditions have no effect.")
    return _book(renamed(document, {"entries": "entries"}, "novelai"), entries)


def _conjunction_as_pattern(key: str) -> str:
    """`bell & tower` asks for both."""
    if " & " not in key or key.startswith("/"):
        return key
    return "/^" + "".join(rf"(?=[\s\S]*{_escaped(part.strip())})" for part in key.split(" & ")) + "/i"


def _escaped(text: str) -> str:
    """For JavaScript's patterns, which may refuse the spaces that `re.escape` escapes."""
    return _PATTERN_SYNTAX.sub(r"\\\g<0>", text)


def _book(fields: Json, entries: list[Json]) -> Json:
    usual = {"keys": [], "content": "", "enabled": True, "insertion_order": 100}
    return {"extensions": {}} | fields | {"entries": [{"id": n} | usual | entry for n, entry in enumerate(entries)]}
