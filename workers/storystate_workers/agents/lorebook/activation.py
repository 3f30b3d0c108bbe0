"""The passes over a book: the first for the messages, and one more for each step of recursion."""

import asyncio
from random import Random

from storystate_workers.agents.lorebook.book import Book
from storystate_workers.agents.lorebook.entries import Entry
from storystate_workers.agents.lorebook.groups import losers
from storystate_workers.agents.lorebook.placing import Active, Room, claim, within
from storystate_workers.agents.lorebook.rules import Situation, judge
from storystate_workers.agents.lorebook.scanning import Scanner
from storystate_workers.engine.macros import Macros

MOST_PASSES = 100
# Recursion also ends once its passes have looked at so many keys of entries, since others wait for the worker.
MOST_JUDGED_KEYS = 50_000


class Activation:
    """It reads and writes nothing: the scanner has the messages, and the situation the timers."""

    def __init__(self, book: Book, situation: Situation, scanner: Scanner, macros: Macros, chance: Random) -> None:
        self._book, self._situation, self._scanner = book, situation, scanner
        self._macros, self._chance = macros, chance
        self._active: list[Active] = []
        self._refused: dict[Entry, str] = {}
        # Entries that no later pass looks at again.
        self._settled: set[Entry] = set()
        self._groups: dict[str, Entry] = {}
        self._room = Room(situation.options.budget)
        self._judged_keys = 0

    async def run(self) -> list[Active]:
        """The entries for the prompt, in the order of their activation."""
        options, levels = self._situation.options, iter(self._book.levels)
        level: int | None = None
        reached = next(levels, 0)
        for _ in range(MOST_PASSES):
            texts = await self._admit(self._pass(level))
            if self._room.is_spent or self._judged_keys > MOST_JUDGED_KEYS:
                break
            if texts and options.recursive:
                await self._scanner.scan_lore(texts)
            elif not (reached := next(levels, 0)):
                break
            if level is not None:
                await asyncio.sleep(0)
            level = reached
        kept = {each.entry for each in within(options.budget, self._active)}
        self._refused |= {each.entry: self._no_room(each.why) for each in self._active if each.entry not in kept}
        return [each for each in self._active if each.entry in kept]

    def why_not(self, entry: Entry) -> str:
        """For an entry that `run` did not give."""
        failed = self._scanner.failed
        faults = [f"The pattern {key} {failed[key]}." for key in entry.all_keys if key in failed]
        if (why := self._refused.get(entry)) is None:
            verdict = judge(entry, self._scanner.found, self._situation, None)
            why = f"{verdict.why} Recursion had reached its limit." if verdict.activates else verdict.why
        return " ".join((why, *faults))

    def _pass(self, level: int | None) -> dict[Entry, str]:
        """The entries that activate, and why."""
        book, found, situation = self._book, self._scanner.found, self._situation
        candidates = {*book.keyless, *(book.timed[name] for name in situation.timers)}
        candidates.update(*(book.by_key.get(key, ()) for key in found))
        waiting = candidates - self._settled
        passing = {}
        for entry in sorted(waiting, key=lambda entry: (not situation.is_sticky(entry), -entry.order, entry.number)):
            self._judged_keys += len(entry.all_keys) + 1
            activates, why = judge(entry, found, situation, level)
            if activates:
                passing[entry] = why
            elif level is None or not entry.exclude_recursion:
                self._refused[entry] = why
        for entry, why in losers(list(passing), self._groups, found, situation, self._chance).items():
            self._refused[entry] = f"{passing.pop(entry)} {why}"
        self._settled.update(passing)
        for entry in [entry for entry in passing if entry.probability < 100 and not situation.is_sticky(entry)]:
            if self._chance.random() * 100 >= entry.probability:
                self._refused[entry] = f"{passing.pop(entry)} It missed its chance of {entry.probability:g}%."
        return passing

    async def _admit(self, passing: dict[Entry, str]) -> list[str]:
        """Gives the texts to scan next. Only as many entries are expanded as could fit."""
        room, expansions = Room(self._situation.options.budget), {}
        for entry in sorted(passing, key=claim):
            if room.may_take(entry):
                expansion = await self._macros.expand_with_keys(entry.content)
                if room.take(entry, expansion.text.strip()):
                    expansions[entry] = expansion
        self._room.is_spent |= room.is_spent
        texts = []
        for entry, why in passing.items():
            if entry not in expansions:
                self._refused[entry] = self._no_room(why)
                continue
            text, hidden_keys = expansions[entry].text.strip(), expansions[entry].hidden_keys
            self._active.append(Active(entry, text, why))
            self._groups |= dict.fromkeys(entry.groups, entry)
            if not entry.prevent_recursion:
                texts.append("\n".join((text, *hidden_keys)))
            if not text:
                self._refused[entry] = f"{why} It has no text."
            if self._room.may_take(entry):
                self._room.take(entry, text)
        return texts

    def _no_room(self, why: str) -> str:
        return f"{why} The budget of {self._situation.options.budget:,} characters has no room for it."
