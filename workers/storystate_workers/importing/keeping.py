"""What an import does with a character that exists."""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Self

from storystate import exact_json
from storystate.avatars import AVATAR_FILE
from storystate.cards import CARD_FILE, asset_path, display_name, embedded_path, text_in
from storystate.contracts.characters import CONFIG_FILE, INSTRUCTIONS_FILE
from storystate.errors import Invalid
from storystate_workers.engine.config import Config
from storystate_workers.importing import cards, lorebooks
from storystate_workers.importing.documents import Json, objects_in

_CARD_KEYS = ("nickname", "greetings", "notes")


@dataclass
class FromCard:
    """What the last import made of its card. All else is the author's."""

    paths: set[str] = field(default_factory=set)
    agents: set[str] = field(default_factory=set)
    notes: list[Json] = field(default_factory=list)

    @classmethod
    def of(cls, card: bytes | None) -> Self:
        with suppress(exact_json.BadJson, RecursionError, Invalid):
            if card and cards.is_card(document := exact_json.decode(card)):
                data = cards.data_of(document)
                lore = lorebooks.places(cards.LORE_TOOL) if data.get("character_book") else {}
                embedded = (embedded_path(text_in(asset.get("uri"))) for asset in objects_in(data.get("assets")))
                paths = {CARD_FILE, *lore.values(), *map(asset_path, filter(None, embedded))}
                return cls(paths, set(lore), cards.notes_of(data, display_name(data, "")))
        return cls()

    def added_paths(self, paths: Collection[str], new: Collection[str]) -> list[str]:
        made = self.paths | {CONFIG_FILE}
        return [path for path in paths if path not in made and path not in new]

    def added_agents(self, old: Config, new: Config) -> list[str]:
        made = self.agents | {entry.id for entry in new.entries}
        return [entry.id for entry in old.entries if entry.id not in made]

    def lost(self, paths: Collection[str], new: Collection[str], old: Config, config: Config) -> list[str]:
        """What `keep` would have saved."""
        usual = (INSTRUCTIONS_FILE, AVATAR_FILE) if self.paths else ()
        return [*self.added_agents(old, config), *(path for path in self.added_paths(paths, new) if path not in usual)]

    def merged(self, old: Config, new: Config) -> Json:
        """The author's agents keep their places, and the lore's entries the settings that were added to them."""
        added, brought = self.added_agents(old, new), {entry.id: entry.config for entry in new.entries}
        agents: list[Any] = []
        for entry, written in zip(old.entries, old.document.get("agents") or (), strict=True):
            if entry.id in added:
                agents.append(written)
            elif entry.id in brought:
                agents.append((entry.config if entry.id in self.agents else {}) | brought.pop(entry.id))
        replaced = _CARD_KEYS if self.paths else ()
        config = {key: value for key, value in old.document.items() if key not in replaced} | new.document
        notes = objects_in(new.document.get("notes"))
        if own := [note for note in objects_in(old.document.get("notes")) if note not in self.notes + notes]:
            config["notes"] = notes + own
        return config | {"agents": [*agents, *brought.values()]}
