"""Character Cards. V2 and V3 keep their fields in `data`, and V1 has the same ones at the top."""

from typing import Any

import msgspec
from msgspec import Struct

from storystate import exact_json
from storystate.contracts.characters import CONFIG_FILE, INSTRUCTIONS_FILE
from storystate.errors import Invalid
from storystate_workers.importing import lorebooks
from storystate_workers.importing.lorebooks import Entry, Lorebook
from storystate_workers.importing.macros import expand

CARD_FILE = "card.json"
LORE_TOOL = "lore"

_FLAT_CARD_KEYS = {"first_mes", "personality", "mes_example"}


class Fields(Struct):
    """Card editors write null for what is empty."""

    name: str | None = None
    nickname: str | None = None
    system_prompt: str | None = None
    description: str | None = None
    personality: str | None = None
    scenario: str | None = None
    first_mes: str | None = None
    alternate_greetings: list[str | None] | None = None
    mes_example: str | None = None
    post_history_instructions: str | None = None
    character_book: Lorebook | None = None


class Card(Struct):
    data: Fields


def is_card(document: Any) -> bool:
    return isinstance(document, dict) and (_has_spec(document) or not _FLAT_CARD_KEYS.isdisjoint(document))


def files_of(document: Any) -> dict[str, bytes]:
    """The card is kept too, with its credits and whatever else has no use here."""
    card = _fields(document)
    if not (name := " ".join((card.name or "").split())):
        raise Invalid("The card's `name` is empty. Give the character a name, and import it again.")
    called = (card.nickname or "").strip() or name
    entries = card.character_book.in_use() if card.character_book else []
    lore = lorebooks.searchable(entries, LORE_TOOL, called) if entries else None
    greetings = [expand(text or "", called) for text in (card.first_mes, *(card.alternate_greetings or ()))]
    config = {"name": name, "greetings": list(filter(None, greetings)), "agents": [lore.entry] if lore else []}
    return {
        CONFIG_FILE: exact_json.as_file(config),
        INSTRUCTIONS_FILE: _instructions(card, name, called, entries).encode(),
        CARD_FILE: exact_json.as_file(document),
    } | ({lore.path: lore.text} if lore else {})


def _has_spec(document: Any) -> bool:
    return isinstance(document, dict) and str(document.get("spec")).startswith("chara_card")


def _fields(document: Any) -> Fields:
    try:
        if _has_spec(document):
            return msgspec.convert(document, Card, strict=False).data
        return msgspec.convert(document, Fields, strict=False)
    except msgspec.ValidationError as error:
        raise Invalid(f"The card is wrong: {error}.") from None


def _instructions(card: Fields, name: str, called: str, entries: list[Entry]) -> str:
    lore = [entry.text for entry in entries if entry.constant]
    if entries:
        lore.append(f"Look people, places and history up with the {LORE_TOOL} tool before you describe them.")
    sections = {
        "Description": card.description,
        "Personality": card.personality,
        "Scenario": card.scenario,
        "Lore": "\n\n".join(lore),
        "A typical opening": card.first_mes,
        "Example dialogue": card.mes_example,
        "Above all": card.post_history_instructions,
    }
    usual = f"You are {name}. Stay in character, and write only your own part of the story."
    own = (card.system_prompt or "").replace("{{original}}", usual)
    parts = [expand(own, called) or usual]
    parts += [f"## {title}\n\n{body}" for title, text in sections.items() if (body := expand(text or "", called))]
    return "\n\n".join(parts) + "\n"
