"""Finding any number of keys in one pass over a text."""

import re
import string
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Mapping

from ahocorasick_rs import AhoCorasick, Implementation

from storystate_workers.agents.lorebook.clues import clues
from storystate_workers.agents.lorebook.entries import Key, Options, Pattern, Phrase

# Keys may overlap many times over, so a text is searched in pieces, between which the search can be given up.
PIECE = 1024

# Any other letter is a word's edge, which is what lets Japanese keys match in text without spaces.
_WORD = frozenset(string.ascii_letters + string.digits + "_")
_SPACE = re.compile(r"\s")


class KeyIndex:
    def __init__(self, texts: Mapping[Key, str]) -> None:
        """`texts` has what each key stands for, once its macros are expanded."""
        self.texts = texts
        # The patterns that any text might match.
        self.clueless: list[Pattern] = []
        by_needle: defaultdict[str, list[Key]] = defaultdict(list)
        for key, text in texts.items():
            needles = clues(text, key.flags) if isinstance(key, Pattern) else {text}
            for needle in filter(None, needles):
                by_needle[_lowered(needle)].append(key)
            if isinstance(key, Pattern) and not needles:
                self.clueless.append(key)
        self._keys = list(by_needle.values())
        self._longest = max(map(len, by_needle), default=0)
        self._automaton = AhoCorasick(by_needle, store_patterns=False, implementation=Implementation.ContiguousNFA)

    def search(self, text: str, options: Options) -> Iterator[Key | None]:
        """The phrases that occur and the patterns that may. It gives None for a near miss, so work can be counted."""
        lowered = _lowered(text)
        for offset in range(0, len(text), PIECE):
            piece = lowered[offset : offset + PIECE + self._longest]
            for needle, start, end in self._automaton.find_matches_as_indexes(piece, overlapping=True):
                for key in self._keys[needle]:
                    fits = isinstance(key, Pattern) or self._fits(key, text, offset + start, offset + end, options)
                    yield key if fits else None

    def _fits(self, key: Phrase, text: str, start: int, end: int, options: Options) -> bool:
        wanted = self.texts[key]
        if (options.case_sensitive if key.case_sensitive is None else key.case_sensitive) and text[start:end] != wanted:
            return False
        if not (options.match_whole_words if key.whole_words is None else key.whole_words):
            return True
        is_whole = text[start - 1 : start] not in _WORD and text[end : end + 1] not in _WORD
        # As in SillyTavern, a key of several words matches inside longer ones too.
        return is_whole or bool(_SPACE.search(wanted))


def composed(text: str) -> str:
    """Text that was copied from a PDF or a Mac's file name has its accents apart from their letters."""
    return unicodedata.normalize("NFC", text)


def _lowered(text: str) -> str:
    """Of the same length, and the same wherever in a word a letter stands."""
    if text.isascii():
        return text.lower()
    return text.replace("İ", "i").lower().replace("ς", "σ").replace("ſ", "s")
