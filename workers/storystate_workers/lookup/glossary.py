"""The entries of a text that is laid out as an imported lorebook is: a `## ` title, then a line of `Keywords: `."""

import re
from itertools import pairwise

from storystate_workers.lookup.folding import Span, fold

_ENTRY = re.compile(r"^## (.*)\nKeywords: (.*)", re.MULTILINE)
_BYTES_PER_ENTRY = 500


class Glossary:
    def __init__(self, text: str) -> None:
        found = list(_ENTRY.finditer(text))
        spans = pairwise([*(each.start() for each in found), len(text)])
        self._entries = [(fold(each[1]), fold(each[2]), span) for each, span in zip(found, spans, strict=True)]
        self.memory = sum(_BYTES_PER_ENTRY + len(each[0]) for each in found)

    def about(self, phrase: str) -> list[Span]:
        """The entries that a folded phrase names, the likeliest first."""
        as_words = re.compile(rf"(?<!\w){re.escape(phrase)}(?!\w)")
        ranked = []
        for title, listing, span in self._entries:
            if phrase in title or phrase in listing:
                keywords = listing.split(", ")
                is_in_title, is_in_keyword = bool(as_words.search(title)), bool(as_words.search(listing))
                signs = (title == phrase, keywords[0] == phrase, phrase in keywords, is_in_title, is_in_keyword)
                if any(signs):
                    ranked.append((signs, -len(title), span))
        return [span for *_, span in sorted(ranked, key=lambda each: each[:2], reverse=True)]
