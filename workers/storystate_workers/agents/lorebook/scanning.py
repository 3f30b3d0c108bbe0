"""One request's search for a book's keys, in the messages and then in the text of each entry that activates."""

import re
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from itertools import islice

from storystate.contracts.prompts import Spoken
from storystate_workers.agents.lorebook.book import MOST_CHARACTERS_WITH_MACROS, Book
from storystate_workers.agents.lorebook.entries import Found, Key, Options, Pattern
from storystate_workers.agents.lorebook.keys import KeyIndex, composed
from storystate_workers.agents.lorebook.reading import LONGEST_PATTERN, LONGEST_PHRASE
from storystate_workers.engine.macros import Macros
from storystate_workers.sandboxes.patterns.messages import Trial

# Of the messages together, from the newest back, and again of the entries' texts.
MOST_CHARACTERS = 200_000
# Occurrences of keys, whole or not. Prose stays far below it.
MOST_OCCURRENCES = 100_000
# It begins each message, and authors' patterns use it to stay within one.
MARK = "\x01"

_SYNTAX = re.compile(r"[\\^$.|?*+()\[\]{}/]")

# Answers for each trial whether the pattern matches those lines, or why it could not be tried.
Matcher = Callable[[Sequence[Trial], Sequence[str]], Awaitable[Sequence[bool | str]]]


class Scanner:
    def __init__(self, book: Book, options: Options, macros: Macros, match: Matcher) -> None:
        self.found: Found = {}
        self.failed: dict[Key, str] = {}
        self._book, self._options, self._macros, self._match = book, options, macros, match
        self._indexes = [book.index]
        self._messages: list[str] = []
        self._lore: list[str] = []
        # Patterns that have a clue in the text and have not matched yet, with their macros expanded.
        self._suspects: dict[Pattern, str] = {}
        self._occurrences_left = MOST_OCCURRENCES

    async def scan_messages(self, messages: Sequence[Spoken]) -> None:
        if self._book.keys_with_macros:
            self._indexes.append(KeyIndex(await self._expanded_keys()))
        self._suspects = {key: index.texts[key] for index in self._indexes for key in index.clueless}
        room = MOST_CHARACTERS
        for distance, message in enumerate(reversed(messages), 1):
            if room <= 0:
                break
            name = message.name or (self._macros.user if message.role == "user" else self._macros.character)
            self._messages.append(text := composed(f"{name}: {message.content[-room:]}".strip()))
            self._search(text, distance)
            room -= len(text)
        await self._try_patterns()

    async def scan_lore(self, texts: Sequence[str]) -> None:
        if text := composed("\n".join(texts)[: MOST_CHARACTERS - sum(map(len, self._lore))]):
            self._lore.append(text)
            self._search(text, 0)
            await self._try_patterns()

    async def _expanded_keys(self) -> dict[Key, str]:
        texts, room = {}, 2 * MOST_CHARACTERS_WITH_MACROS
        for key in self._book.keys_with_macros:
            texts[key] = await self._expanded(key)
            if (room := room - len(texts[key])) < 0:
                break
        return texts

    async def _expanded(self, key: Key) -> str:
        macros, longest = self._macros, LONGEST_PHRASE
        if isinstance(key, Pattern):
            user, character = (_SYNTAX.sub(r"\\\g<0>", name) for name in (macros.user, macros.character))
            macros, longest = replace(macros, user=user, character=character), LONGEST_PATTERN
        return composed((await macros.expand(key.text)).strip()[:longest])

    def _search(self, text: str, distance: int) -> None:
        for index in self._indexes:
            for key in islice(index.search(text, self._options), self._occurrences_left):
                self._occurrences_left -= 1
                if isinstance(key, Pattern):
                    if key not in self.found and key not in self.failed:
                        self._suspects[key] = index.texts[key]
                elif key is not None and self.found.get(key, distance + 1) > distance:
                    self.found[key] = distance

    async def _try_patterns(self) -> None:
        if not self._suspects:
            return
        depths = {key: self._options.scan_depth if key.scan_depth is None else key.scan_depth for key in self._suspects}
        # One text serves every depth: the lore follows the messages, and each trial leaves out the older of those.
        pieces = [f"{MARK}{text}" for text in (*self._messages, *self._lore)]
        trials = [
            Trial(text, key.flags, min(depths[key], len(self._messages)), len(self._messages))
            for key, text in self._suspects.items()
        ]
        for key, outcome in zip(depths, await self._match(trials, pieces), strict=True):
            if isinstance(outcome, str):
                self.failed[key] = outcome
            elif outcome:
                self.found[key] = 0 if self._lore else min(depths[key], 1)
            if outcome:
                del self._suspects[key]
