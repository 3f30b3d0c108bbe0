"""A file of exchanges, and whether a state changed as one of them says."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path
from typing import Any, Literal

import msgspec
import yaml
from msgspec import Struct

Half = Literal["tune", "report"]
# What each stat is at first, in a file that has no stories.
PLENTY = Decimal(100)


class Changes(Struct, forbid_unknown_fields=True, omit_defaults=True, repr_omit_defaults=True):
    """In a label, a memory, a new quest or a place is a regular expression."""

    stats: dict[str, Decimal] = {}
    memories: list[str] = []
    new_quests: list[str] = []
    # By title.
    ended_quests: dict[str, Literal["completed", "failed"]] = {}
    place: str | None = None
    minutes: Decimal = Decimal(0)
    # What no label asks for, such as a memory that was lost.
    others: list[str] = []

    def allows(self, found: "Changes") -> bool:
        """All of the label, and nothing else."""
        return (
            (found.stats, found.ended_quests, found.minutes) == (self.stats, self.ended_quests, self.minutes)
            and _pair_off(self.memories, found.memories)
            and _pair_off(self.new_quests, found.new_quests)
            and _pair_off([self.place] if self.place else [], [found.place] if found.place else [])
            and not found.others
        )


class Exchange(Struct, forbid_unknown_fields=True):
    user: str
    reply: str | None = None
    changes: Changes = msgspec.field(default_factory=Changes)
    # One without is in both.
    half: Half | None = None


class Story(Struct, forbid_unknown_fields=True):
    """Its character has an agent for each part of the state that is given."""

    exchanges: list[Exchange]
    instructions: str = "You narrate a roleplay. Answer in one or two short sentences."
    stats: dict[str, Decimal] | None = None
    memories: dict[str, str] | None = None
    # Descriptions by title.
    quests: dict[str, str] | None = None
    place: str | None = None
    start: str | None = None


class _File(Struct, forbid_unknown_fields=True):
    stories: list[Story]


def read(path: Path) -> list[Story]:
    """YAML or JSON: stories, or a bare list such as `[{"user": "I pay 5 gold.", "gold": -5}]`."""
    content = yaml.safe_load(path.read_bytes())
    if not isinstance(content, list):
        return msgspec.convert(content, _File).stories
    exchanges, stats = [], {}
    for row in msgspec.convert(content, list[dict[str, Any]]):
        said = {name: row.pop(name) for name in ("user", "reply") if name in row}
        stats |= dict.fromkeys(row, PLENTY)
        changes = {"stats": {name: delta for name, delta in row.items() if delta}}
        exchanges.append(msgspec.convert(said | {"changes": changes}, Exchange))
    return [Story(exchanges, stats=stats)]


@dataclass
class State:
    stats: dict[str, Decimal]
    memories: dict[str, str]
    # By id, as the stores have them.
    active_quests: dict[str, dict[str, str]]
    ended_quests: dict[str, dict[str, str]]
    place: str | None
    minutes: Decimal
    date_is_manual: bool
    events: set[str]

    def since(self, before: "State") -> Changes:
        return Changes(
            stats={name: value - before.stats.get(name, 0) for name, value in _new(self.stats, before.stats).items()},
            memories=[text for key, text in self.memories.items() if key not in before.memories],
            new_quests=[
                f"{quest['title']}: {quest['description']}"
                for quest in _new(self.active_quests, before.active_quests).values()
            ],
            ended_quests={quest["title"]: quest["status"] for quest in self.ended_quests.values()},
            place=None if self.place == before.place else self.place,
            minutes=self.minutes - before.minutes,
            others=list(self._others(before)),
        )

    def _others(self, before: "State") -> Iterator[str]:
        yield from (f"lost the memory {key}" for key in _new(before.memories, self.memories))
        yield from (f"the event {name}" for name in self.events ^ before.events)
        if self.date_is_manual != before.date_is_manual:
            yield "another calendar"


def _new(now: dict[str, Any], before: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in now.items() if before.get(key) != value}


def _pair_off(patterns: list[str], texts: list[str]) -> bool:
    if not patterns:
        return not texts
    return any(
        re.search(patterns[0], text, re.IGNORECASE) and _pair_off(patterns[1:], texts[:place] + texts[place + 1 :])
        for place, text in enumerate(texts)
    )
