"""Lorebooks, as cards hold them and as SillyTavern saves its World Info."""

import re
from typing import Any

import msgspec
from msgspec import Struct

from storystate.errors import Invalid
from storystate_workers.importing.macros import expand
from storystate_workers.importing.messages import Lore

MOST_TOPIC_CHARACTERS = 600
EXCERPT_MARGIN = 100
WIDEST_EXCERPT = 4000

Keys = list[str | int | None] | str | None

# Lines such as `@@depth 4` tell a frontend where to put an entry.
_DECORATORS = re.compile(r"\A\s*(?:@@[^\n]*(?:\n|\Z))+")


class Entry(Struct):
    content: str | None = None
    name: str | None = None
    comment: str | None = None
    constant: bool | None = None
    # As cards name them.
    keys: Keys = None
    secondary_keys: Keys = None
    enabled: bool | None = None
    # As World Info names them.
    key: Keys = None
    keysecondary: Keys = None
    disable: bool | None = None

    @property
    def text(self) -> str:
        return _DECORATORS.sub("", self.content or "").strip()

    @property
    def keywords(self) -> list[str]:
        groups = filter(None, (self.keys, self.key, self.secondary_keys, self.keysecondary))
        words = (word for group in groups for word in (group.split(",") if isinstance(group, str) else group))
        return list(dict.fromkeys(filter(None, (_one_line(str(word)) for word in words if word is not None))))

    @property
    def title(self) -> str:
        return _one_line(self.name or self.comment or "") or next(iter(self.keywords), "")


class Lorebook(Struct):
    entries: list[Entry] | dict[str, Entry] | None = None

    def in_use(self) -> list[Entry]:
        entries = self.entries.values() if isinstance(self.entries, dict) else self.entries or ()
        return [entry for entry in entries if entry.text and entry.enabled is not False and not entry.disable]


def is_lorebook(document: Any) -> bool:
    return isinstance(document, dict) and ("entries" in document or document.get("spec") == "lorebook_v3")


def standalone(document: dict[str, Any], name: str, character: str) -> Lore:
    try:
        book = document if "entries" in document else document.get("data")
        entries = msgspec.convert(book, Lorebook, strict=False).in_use()
    except msgspec.ValidationError as error:
        raise Invalid(f"The lorebook is wrong: {error}.") from None
    if not entries:
        raise Invalid("The lorebook has no entry that is enabled and has `content`, so there is nothing to import.")
    return searchable(entries, name, character)


def searchable(entries: list[Entry], name: str, character: str) -> Lore:
    sections = [expand(_section(entry), character) for entry in entries]
    topics = expand(", ".join(dict.fromkeys(entry.title for entry in entries if entry.title)), character)
    if len(topics) > MOST_TOPIC_CHARACTERS:
        topics = topics[:MOST_TOPIC_CHARACTERS].rpartition(", ")[0] + ", and more"
    description = "Search the lore of this story's world by a name or keyword, before you state a fact about it."
    entry: dict[str, str | int] = {
        "id": f"char.{name}",
        "implementation": "studio.context-access",
        "contextFile": f".{name}.txt",
        # An excerpt is centred on its hit, so this shows a whole entry from its keywords on.
        "excerptChars": min(2 * max(map(len, sections)) + EXCERPT_MARGIN, WIDEST_EXCERPT),
        "description": f"{description} It covers: {topics}." if topics else description,
    }
    return Lore(("\n\n".join(sections) + "\n").encode(), entry)


def _section(entry: Entry) -> str:
    """The keywords lie beside the text, so that searching for one finds it."""
    keywords = entry.keywords and f"Keywords: {', '.join(entry.keywords)}"
    return "\n".join(filter(None, (f"## {entry.title or 'Untitled'}", keywords or "", entry.text)))


def _one_line(text: str) -> str:
    return " ".join(text.split())
