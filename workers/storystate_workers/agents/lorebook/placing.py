"""Which of the active entries the budget has room for, and where they stand in the prompt."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple, get_args

from msgspec import structs

from storystate.contracts.prompts import Priority, PromptPart
from storystate_workers.agents.lorebook.entries import LARGEST_BUDGET, Entry, Place
from storystate_workers.agents.lorebook.rules import Situation


class Active(NamedTuple):
    entry: Entry
    # With its macros expanded.
    text: str
    why: str


class Room:
    """A budget that is being spent. It ends at the first entry that does not fit, unless that one never could."""

    def __init__(self, budget: int) -> None:
        self.is_spent = False
        self._budget = self._left = budget
        self._left_outside = LARGEST_BUDGET

    def may_take(self, entry: Entry) -> bool:
        return self._left_outside > 0 if entry.ignores_budget else not self.is_spent

    def take(self, entry: Entry, text: str) -> bool:
        if entry.ignores_budget:
            self._left_outside -= len(text)
            return self._left_outside >= 0
        if len(text) > self._budget:
            return False
        self._left -= len(text)
        self.is_spent = self._left < 0
        return not self.is_spent


def claim(entry: Entry) -> tuple[bool, bool, float]:
    """Sorts first the entries that stay longest when the budget is short."""
    return entry.dropped_first, not entry.constant, -entry.order


def within(budget: int, active: Iterable[Active]) -> list[Active]:
    """`active` is in the order of activation, which it keeps among equals."""
    room = Room(budget)
    return [each for each in sorted(active, key=lambda each: claim(each.entry)) if room.take(each.entry, each.text)]


def placed(agent_id: str, active: Sequence[Active], situation: Situation) -> list[PromptPart]:
    """`active` is in the order of activation. Of entries with equal `order`, the one activated last stands first."""
    # In a small window the entries give way as they do to the budget, within the priorities that lore has.
    by_claim = sorted((each.entry for each in active), key=claim)
    priorities = {entry: _tier(entry) + 1 / (2 + rank) for rank, entry in enumerate(by_claim)}
    by_spot: dict[tuple[Place, int, str], list[PromptPart]] = {}
    for entry, text, why in sorted(active, key=lambda each: -each.entry.order):
        if not text:
            continue
        depth = max(0, situation.messages - entry.depth) if entry.from_start else entry.depth
        spot = (entry.place, depth, entry.role) if entry.place == "depth" else (entry.place, 0, "")
        part = PromptPart(source_of(agent_id, entry), text, entry.role, entry.place, priorities[entry], spot[1], why)
        by_spot.setdefault(spot, []).append(part)
    spots = sorted(by_spot, key=lambda spot: get_args(Place).index(spot[0]))
    parts = [part for spot in spots for part in reversed(by_spot[spot])]
    if situation.options.placement == "late":
        return [structs.replace(part, role="system", place="late", depth=0) for part in parts]
    return parts


def _tier(entry: Entry) -> int:
    """So that one book's constants also outlast another's other entries."""
    return Priority.LORE + (0 if entry.dropped_first else 1 + entry.constant)


def source_of(agent_id: str, entry: Entry) -> str:
    return f"{agent_id}: entry {entry}"
