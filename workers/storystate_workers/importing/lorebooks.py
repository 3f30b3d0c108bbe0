"""Lorebooks, as cards hold them and as SillyTavern saves its World Info."""

from typing import Any

from msgspec import Struct, structs

from storystate import exact_json
from storystate.card_macros import USER, as_plain_text
from storystate.errors import Invalid
from storystate_workers.agents.lorebook.decorators import Decorated, undecorated
from storystate_workers.agents.lorebook.reading import listed_keys
from storystate_workers.importing.documents import Json, as_text_file, checked
from storystate_workers.importing.messages import Lore

BOOK_AGENT = "studio.lorebook"
BOOK_PREFIX = "book."
MOST_TOPIC_CHARACTERS = 600
EXCERPT_MARGIN = 100
WIDEST_EXCERPT = 4000

Keys = list[str | int | None] | str | None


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
        return self.decorated.content.strip()

    @property
    def decorated(self) -> Decorated:
        return undecorated(self.content or "", lambda _: ())

    @property
    def is_barred(self) -> bool:
        return bool(self.decorated.fields.get("off"))

    @property
    def keywords(self) -> list[str]:
        groups = (self.keys, self.key, self.secondary_keys, self.keysecondary)
        return list(dict.fromkeys(_one_line(word) for group in groups for word in listed_keys(group)))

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


def book_in(document: Json) -> Any:
    """Without the wrapping of a `lorebook_v3`."""
    return document if "entries" in document else document.get("data")


def standalone(document: dict[str, Any], name: str, character: str) -> Lore:
    entries = checked("The lorebook", book_in(document), Lorebook).in_use()
    if not entries:
        raise Invalid("The lorebook has no entry that is enabled and has `content`, so there is nothing to import.")
    return structs.replace(searchable(entries, name, character), book=exact_json.as_file(document))


def places(name: str) -> dict[str, str]:
    """The agents of the book with this name, each with its file: one to search it, and one to put it into prompts."""
    return {f"char.{name}": f".{name}.txt", BOOK_PREFIX + name: f".{name}.book.json"}


def parts(lore: Lore, name: str) -> list[tuple[Json, bytes]]:
    """The config's entries for a book, each with its file's content."""
    search, book = ({"id": agent, "contextFile": path} for agent, path in places(name).items())
    return [(lore.entry | search, lore.text), ({"id": book["id"], "implementation": BOOK_AGENT} | book, lore.book)]


def searchable(entries: list[Entry], name: str, character: str) -> Lore:
    entries = [entry for entry in entries if not entry.is_barred]
    sections = [as_plain_text(_section(entry), character, USER) for entry in entries]
    topics = as_plain_text(", ".join(dict.fromkeys(entry.title for entry in entries if entry.title)), character)
    if len(topics) > MOST_TOPIC_CHARACTERS:
        topics = topics[:MOST_TOPIC_CHARACTERS].rpartition(", ")[0] + ", and more"
    description = "Search the lore of this story's world by a name or keyword, before you state a fact about it."
    entry: dict[str, str | int] = {
        "id": f"char.{name}",
        "implementation": "studio.context-access",
        "contextFile": f".{name}.txt",
        # An excerpt is centred on its hit, so this shows a whole entry from its keywords on.
        "excerptChars": min(2 * max(map(len, sections), default=0) + EXCERPT_MARGIN, WIDEST_EXCERPT),
        "description": f"{description} It covers: {topics}." if topics else description,
    }
    if any(USER in section for section in sections):
        entry["namesUser"] = True
    return Lore(as_text_file("\n\n".join(sections) + "\n"), entry)


def _section(entry: Entry) -> str:
    """The keywords lie beside the text, so that searching for one finds it."""
    keywords = entry.keywords and f"Keywords: {', '.join(entry.keywords)}"
    return "\n".join(filter(None, (f"## {entry.title or 'Untitled'}", keywords or "", entry.text)))


def _one_line(text: str) -> str:
    return " ".join(text.split())
