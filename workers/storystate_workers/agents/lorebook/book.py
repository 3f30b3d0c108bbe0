"""A book, compiled once for each version of its file."""

from collections import defaultdict
from itertools import accumulate

from storystate.contracts.limits import Limits
from storystate.macro_syntax import has_macros
from storystate_workers.agents.lorebook.entries import Entry, Key
from storystate_workers.agents.lorebook.keys import KeyIndex
from storystate_workers.agents.lorebook.reading import Contents, NotABook, read_book
from storystate_workers.engine.texts import Unreadable, read_json

# Of the keys that have macros, since those are expanded and compiled for each request.
MOST_CHARACTERS_WITH_MACROS = 20_000


class Book:
    """It has ready whatever a request would otherwise go through all entries for."""

    def __init__(self, contents: Contents) -> None:
        self.entries, self.options, self.ignored = contents
        live = [entry for entry in self.entries if not entry.off]
        self.keyless = [entry for entry in live if entry.constant or entry.forced]
        self.timed = {entry.id: entry for entry in live if entry.is_timed}
        self.levels = sorted({entry.recursion_level for entry in live} - {0})
        self.deepest_scan = max((entry.scan_depth or 0 for entry in live), default=0)
        self.counts_replies = any(entry.only_after or entry.only_every for entry in live)
        self.counts_messages = self.counts_replies or any(
            each.is_timed or each.delay or each.from_start for each in live
        )
        self.asks_greeting = any(entry.greeting is not None for entry in live)

        by_key: defaultdict[Key, list[Entry]] = defaultdict(list)
        for entry in live:
            for key in entry.keys:
                by_key[key].append(entry)
        self.by_key = dict(by_key)
        self.keys = {key: entry for entry in live for key in entry.all_keys}
        with_macros = [key for key in self.keys if has_macros(key.text)]
        sizes = accumulate(len(key.text) for key in with_macros)
        self.keys_with_macros = with_macros[: sum(size <= MOST_CHARACTERS_WITH_MACROS for size in sizes)]
        if beyond := with_macros[len(self.keys_with_macros) :]:
            feature = f"A key with macros, past {MOST_CHARACTERS_WITH_MACROS:,} characters of such keys,"
            self.ignored[feature] = list(dict.fromkeys(self.keys[key].id for key in beyond))
        self.index = KeyIndex({key: key.text for key in self.keys if not has_macros(key.text)})
        self.memory = sum(2 * len(each.content) + 600 for each in self.entries)
        self.memory += sum(30 * len(key.text) + 500 for key in self.keys) + 1024


def parse_book(path: str, content: bytes, limits: Limits) -> Book:
    try:
        return Book(read_book(read_json(path, content, limits.json_depth)))
    except NotABook:
        cause = "not a lorebook: it has no `entries`. Use a World Info, `character_book` or `lorebook_v3` file."
        raise Unreadable(path, None, cause) from None
