"""Reading World Info, a card's `character_book` and `lorebook_v3`.

Many programs write these files, so a field that is null or of the wrong type has its default.
"""

import re
from collections import defaultdict
from collections.abc import Iterable
from decimal import Decimal
from hashlib import blake2b
from typing import Any, NamedTuple

from msgspec import structs

from storystate import exact_json
from storystate.contracts.prompts import PromptRole
from storystate_workers.agents.lorebook.decorators import DEEPEST, undecorated
from storystate_workers.agents.lorebook.entries import DEEPEST_SCAN, Entry, Key, Logic, Pattern, Phrase, Place
from storystate_workers.agents.lorebook.keys import composed

LONGEST_PHRASE = 256
LONGEST_PATTERN = 10_000
MOST_KEYS = 1000
MOST_GROUPS = 20
# Where SillyTavern has its author's note, which positions 2 and 3 stand beside.
NOTE_DEPTH = 4

_AT_DEPTH, _OUTLET = 4, 7
_PLACES: dict[int, Place] = {0: "before", 1: "after", 2: "depth", 3: "depth", _AT_DEPTH: "depth"}
_ROLES: dict[int | str, PromptRole] = {1: "user", 2: "assistant", "user": "user", "assistant": "assistant"}
_WORLD_INFO_NAMES = {"keys": "key", "secondarykeys": "keysecondary", "insertionorder": "order"}
_NOT_HONOURED = (
    "vectorized",
    "automationId",
    "matchPersonaDescription",
    "matchCharacterDescription",
    "matchCharacterPersonality",
    "matchCharacterDepthPrompt",
    "matchScenario",
    "matchCreatorNotes",
)

_SLASHED = re.compile(r"/((?:[^\\/]|\\.)+)/([dgimsuvy]*)", re.DOTALL)
_LISTED = re.compile(r"\s*(/(?:[^\\/]|\\.)+/[a-z]*(?=\s*(?:,|\Z))|[^,]+)")
_SPECIAL = re.compile(r"[\\^$.|?*+()\[\]{}]")
_NUMBER = re.compile(r"-?[0-9]{1,15}(\.[0-9]{1,15})?")


class NotABook(Exception):
    pass


class Contents(NamedTuple):
    entries: list[Entry]
    # Those that the book sets for itself, by their names in the config.
    options: dict[str, int | bool]
    # What is not honoured, and the ids of the entries that have it.
    ignored: dict[str, list[str]]


class _Fields:
    """World Info has `scanDepth` in the entry, and a card `scan_depth` in the entry's `extensions`."""

    def __init__(self, written: dict[str, Any]) -> None:
        extensions = written.get("extensions")
        self.extensions = extensions if isinstance(extensions, dict) else {}
        # Chub writes both sets of fields, and SillyTavern then edits only its own.
        self.is_world_info = "key" in written
        layers = (self.extensions, written) if self.is_world_info else (written, self.extensions)
        values = {_folded(name): value for layer in layers for name, value in layer.items() if value is not None}
        self.values = {own: values[in_card] for in_card, own in _WORLD_INFO_NAMES.items() if in_card in values} | values

    def flag(self, name: str) -> bool | None:
        return flag_in(self.values.get(name))

    def text(self, name: str) -> str:
        value = self.values.get(name)
        return str(value) if isinstance(value, str | int | Decimal) and not isinstance(value, bool) else ""

    def number(self, name: str, default: float) -> float:
        value = self.values.get(name)
        if isinstance(value, int | Decimal) or (isinstance(value, str) and _NUMBER.fullmatch(value)):
            return max(-1e15, min(float(Decimal(value)), 1e15))
        return default

    def count(self, name: str, default: int = 0, most: int = 10**9) -> int:
        return max(0, min(int(self.number(name, default)), most))

    def scan_depth(self) -> int | None:
        return self.count("scandepth", most=DEEPEST_SCAN) if self.number("scandepth", -1) >= 0 else None


def _folded(name: str) -> str:
    return name.replace("_", "").lower()


def read_book(document: Any) -> Contents:
    for wrapper in ("data", "character_book"):
        if isinstance(document, dict) and "entries" not in document:
            document = document.get(wrapper, document)
    written = document.get("entries") if isinstance(document, dict) else None
    if not isinstance(written, list | dict):
        raise NotABook
    entries: dict[str, Entry] = {}
    ignored = defaultdict(list)
    for number, (name, each) in enumerate(_in_order(written)):
        if not isinstance(each, dict):
            ignored["An entry that is not an object"].append(name)
            continue
        fields = _Fields(each)
        name = (fields.text("uid") or fields.text("id") or name)[:100]
        while name in entries:
            name = f"{name}#{number}"
        digest = blake2b(exact_json.encode(each), digest_size=6).hexdigest()
        entries[name], features = _entry(fields, name, number, digest)
        for feature in dict.fromkeys(features):
            ignored[feature].append(name)
    own = _Fields(document)
    options = {"scanDepth": own.scan_depth(), "recursive": own.flag("recursivescanning")}
    return Contents(list(entries.values()), {name: each for name, each in options.items() if each is not None}, ignored)


def _in_order(written: list[Any] | dict[str, Any]) -> Iterable[tuple[str, Any]]:
    if isinstance(written, list):
        return ((str(number), each) for number, each in enumerate(written))
    # JavaScript lists an object's numeric keys first, by value, and that settles ties in `order`.
    return sorted(written.items(), key=lambda item: (0, len(item[0]), item[0]) if item[0].isdigit() else (1, 0, ""))


def _entry(fields: _Fields, name: str, number: int, digest: str) -> tuple[Entry, list[str]]:
    """The entry, and what it has that is not honoured."""
    ignored = _not_honoured(fields)

    def read_keys(written: Any) -> tuple[Key, ...]:
        keys = list(dict.fromkeys(_key(composed(text), fields) for text in listed_keys(written)))
        kept = [
            key for key in keys if len(key.text) <= (LONGEST_PHRASE if isinstance(key, Phrase) else LONGEST_PATTERN)
        ]
        if len(kept) < len(keys):
            ignored.append(f"A key of over {LONGEST_PHRASE} characters, or a pattern of over {LONGEST_PATTERN:,},")
        if len(kept) > MOST_KEYS:
            ignored.append(f"A key after the first {MOST_KEYS:,}")
        return tuple(kept[:MOST_KEYS])

    content, decorated, unknown = undecorated(fields.text("content").replace("\r\n", "\n"), read_keys)
    position = fields.count("position", 1 if fields.text("position") == "after_char" else 0)
    values: dict[str, Any] = {
        "constant": bool(fields.flag("constant")),
        "keys": read_keys(fields.values.get("key")),
        "logic": Logic(fields.count("selectivelogic", most=max(Logic))),
        "scan_depth": fields.scan_depth(),
        "probability": 100 if fields.flag("useprobability") is False else fields.number("probability", 100),
        "groups": tuple(dict.fromkeys(listed_keys(fields.text("group"))))[:MOST_GROUPS],
        "group_override": bool(fields.flag("groupoverride")),
        "group_weight": max(0, fields.number("groupweight", 100)),
        "group_scoring": bool(fields.flag("usegroupscoring")),
        "exclude_recursion": bool(fields.flag("excluderecursion")),
        "prevent_recursion": bool(fields.flag("preventrecursion")),
        "recursion_level": fields.count("delayuntilrecursion"),
        "sticky": fields.count("sticky"),
        "cooldown": fields.count("cooldown"),
        "delay": fields.count("delay"),
        "order": fields.number("order", 100),
        "place": _PLACES.get(position, "after"),
        "depth": fields.count("depth", NOTE_DEPTH, DEEPEST) if position == _AT_DEPTH else NOTE_DEPTH,
        "ignores_budget": bool(fields.flag("ignorebudget")),
    }
    if position == _AT_DEPTH:
        values["role"] = _ROLES.get(fields.count("role") or fields.text("role").strip().lower(), "system")
    # World Info is selective unless it says otherwise, and a card is not.
    if (selective := fields.flag("selective")) or (selective is None and fields.is_world_info):
        values["secondary_keys"] = read_keys(fields.values.get("keysecondary"))
    values |= decorated
    if fields.flag("disable") or fields.flag("enabled") is False:
        values["off"], ignored, unknown = "It is disabled.", [], []
    elif position == _OUTLET and "place" not in decorated:
        values["off"] = "Its position is an outlet, which is not supported."
        ignored.append("An outlet")
    elif isinstance(triggers := fields.values.get("triggers"), list) and triggers and "normal" not in triggers:
        values["off"] = "Its `triggers` leave out normal replies."
        ignored.append("An entry whose `triggers` leave out `normal`")
    for group in ("keys", "secondary_keys", "additional_keys", "excluded_keys"):
        values[group] = tuple(_scanning(key, values["scan_depth"]) for key in values.get(group, ()))
    title = " ".join((fields.text("comment") or fields.text("name"))[:80].split())
    entry = Entry(id=name, number=number, digest=digest, title=title, content=content, **values)
    return entry, ignored + [f"`{decorator}`" for decorator in unknown]


def _not_honoured(fields: _Fields) -> list[str]:
    features = [f"`{name}`" for name in _NOT_HONOURED if fields.values.get(name.lower())]
    if isinstance(only := fields.values.get("characterfilter"), dict) and (only.get("names") or only.get("tags")):
        features.append("`characterFilter`")
    return features


def flag_in(value: Any) -> bool | None:
    """Programs also write truths as numbers and as text."""
    if isinstance(value, str):
        return {"true": True, "1": True, "false": False, "0": False}.get(value.lower())
    return bool(value) if isinstance(value, int) else None


def listed_keys(written: Any) -> list[str]:
    """Those of a list, or of a text with commas between them. A pattern may hold commas of its own."""
    if isinstance(written, str):
        written = _LISTED.findall(written) if len(written) <= LONGEST_PATTERN else written.split(",")
    listed = written if isinstance(written, list) else ()
    return [text for each in listed if isinstance(each, str | int | Decimal) and (text := str(each).strip())]


def _key(text: str, fields: _Fields) -> Key:
    if slashed := _SLASHED.fullmatch(text):
        return Pattern(slashed[1], "".join(flag for flag in "imsuv" if flag in slashed[2]))
    case_sensitive = fields.flag("casesensitive")
    # SillyTavern writes `use_regex: true` into every entry that it exports, and means only the keys in slashes.
    if not fields.flag("useregex") or "position" in fields.extensions:
        return Phrase(text, case_sensitive, fields.flag("matchwholewords"))
    if _SPECIAL.search(text):
        return Pattern(text, "" if case_sensitive else "i")
    return Phrase(text, case_sensitive, whole_words=False)


def _scanning(key: Key, depth: int | None) -> Key:
    return structs.replace(key, scan_depth=depth) if isinstance(key, Pattern) else key
