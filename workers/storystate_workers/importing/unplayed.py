"""Notes on what a card or a book holds that has no effect here."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from storystate.cards import text_in, texts_in
from storystate_workers.importing.documents import Json, listed, object_in

_KEPT = "They stay in card.json and in exports."
# By the extension, and the path to the value in it.
_SCRIPTS = {
    ("regex_scripts",): "SillyTavern's regex scripts",
    ("tavern_helper",): "Tavern Helper's scripts",
    ("TavernHelper_scripts",): "Tavern Helper's scripts",
    ("risuai", "customScripts"): "RisuAI's regex scripts",
    ("risuai", "customscript"): "RisuAI's regex scripts",
    ("risuai", "triggerscript"): "RisuAI's triggers",
    ("risuai", "virtualscript"): "RisuAI's scripts",
    ("chub", "extensions"): "Chub's stages",
}
# These are played, or only arrange a frontend's lists.
_ACCOUNTED_FOR = {"depth_prompt", "world", "fav", "talkativeness"}


def in_card(document: Json, data: Json) -> Iterator[str]:
    with suppress(TypeError, ValueError):
        if float(document.get("spec_version", 0)) > 3:
            yield f"The card follows version {document['spec_version']} of the specification, and is read as 3.0."
    extensions = {name: value for name, value in object_in(data.get("extensions")).items() if _holds_anything(value)}
    for (name, *inner), what in _SCRIPTS.items():
        if _holds_anything(object_in(extensions.get(name)).get(inner[0]) if inner else extensions.get(name)):
            yield f"{what} (`{'.'.join([name, *inner])}`) are not run. {_KEPT}"
    if others := sorted(extensions.keys() - _ACCOUNTED_FOR - {path[0] for path in _SCRIPTS if len(path) == 1}):
        yield f"These extensions have no effect: {listed(others)}. {_KEPT}"
    if (world := text_in(extensions.get("world"))) and not data.get("character_book"):
        yield f"The card names the lorebook {world[:200]!r} but does not hold it. Import that file too."
    if texts_in(data.get("group_only_greetings")):
        yield f"`group_only_greetings` are not offered. {_KEPT}"


def in_book(book: Json) -> Iterator[str]:
    """The lorebook's agent warns of what its entries have."""
    if book.get("token_budget"):
        yield "The book's `token_budget` has no effect. Its agent's `budget` in config.json counts characters instead."


def _holds_anything(value: Any) -> bool:
    """Editors write their whole form, filled in or not."""
    if isinstance(value, dict | list):
        return any(map(_holds_anything, value.values() if isinstance(value, dict) else value))
    return bool(value)
