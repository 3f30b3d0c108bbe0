import asyncio
import re
import sys
from collections.abc import Iterable, Sequence
from itertools import islice
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from storystate.card_macros import USER
from storystate.contracts.characters import Diagnostic
from storystate.contracts.jobs import Caller
from storystate.contracts.limits import Limits
from storystate.storage.tenancy.characters import CharacterFiles
from storystate_workers.engine.agent import Context
from storystate_workers.engine.budget import bullet, listing
from storystate_workers.engine.builtin import BuiltIn, tool
from storystate_workers.engine.config import AgentEntry
from storystate_workers.engine.context_file import ContextFile
from storystate_workers.engine.failures import AgentError
from storystate_workers.engine.options import option
from storystate_workers.engine.patterns import IsRegex
from storystate_workers.engine.services import Services
from storystate_workers.engine.texts import read_text
from storystate_workers.lookup.excerpts import merged, quoted
from storystate_workers.lookup.folding import FoldedText, Span, fold
from storystate_workers.lookup.glossary import Glossary

MOST_EXCERPTS = 10
# Only so many matches are located for excerpts. All are counted.
MOST_LOCATED = 500
MOST_COUNTED_WORDS = 8
DEFAULT_WIDTH = 300
WIDTHS = range(40, 4001)


class Options(Struct, rename="camel"):
    excerpt_chars: Annotated[int, Meta(ge=WIDTHS[0], le=WIDTHS[-1]), option("Characters in an excerpt")] = DEFAULT_WIDTH
    names_user: Annotated[bool, option("Fill in {{user}}", "Excerpts have the player's name in its place.")] = False


class Document(FoldedText):
    def __init__(self, original: str) -> None:
        super().__init__(original)
        self.glossary = Glossary(original)

    @property
    def memory(self) -> int:
        return sys.getsizeof(self.original) + 2 * sys.getsizeof(self.folded) + self.glossary.memory + 1024


class ContextAccess(BuiltIn):
    """Keyword and regular-expression search in a text file that is too large for the system prompt."""

    name = "studio.context-access"
    options_type = Options
    reads_file = True
    composable = True
    guidance = (
        "Before you state anything that your reference text covers, look it up with its search tool and keep to "
        "what the excerpts say. Search for one name or a short phrase at a time, and try another word if nothing "
        "is found."
    )

    def __init__(self, entry: AgentEntry, files: CharacterFiles) -> None:
        super().__init__(entry, files)
        self._file = ContextFile(entry, files, _parse)
        self._options = Options()
        try:
            # An entry may be older than `namesUser`, and use that key for something else.
            self._options = msgspec.convert(
                entry.config | {"namesUser": entry.config.get("namesUser") is True}, Options
            )
        except msgspec.ValidationError:
            fault = f"`excerptChars` of {self.id!r} must be a whole number from {WIDTHS[0]} to {WIDTHS[-1]}."
            self.note_fault("error", fault)

    def describe_instance(self, description: str) -> str:
        return f"Search the reference text {self.entry.context_file}. {description}"

    async def check(self, services: Services, caller: Caller) -> list[Diagnostic]:
        return await super().check(services, caller) or await self._file.check(caller)

    @tool
    async def search(
        self,
        context: Context[Any],
        query: Annotated[
            str, Meta(max_length=1000, description="A keyword or a short phrase as the text would have it.")
        ],
        is_regex: IsRegex = False,
        max_results: Annotated[int, Meta(ge=1, description=f"How many excerpts, up to {MOST_EXCERPTS}.")] = 5,
    ) -> str:
        """Gives the number of matches, and excerpts around the first ones. Case and accents are ignored."""
        if not (query if is_regex else fold(query).strip()):
            raise AgentError("The query is empty. Give a word or a phrase to look for.")
        document = await self._file.read(context.caller)
        most, limit = min(max_results, MOST_EXCERPTS), context.limits.tool_result_chars
        user = context.macros.user if self._options.names_user else USER
        if not is_regex:
            return await asyncio.to_thread(self._find_phrase, document, query, most, limit, user)
        found = await context.patterns.find(query, [document.original], MOST_LOCATED)
        if not found:
            return "No matches."
        total, spans = found[0].total, found[0].spans
        return await asyncio.to_thread(self._report, document.original, total, spans, most, limit, user)

    def _find_phrase(self, document: Document, query: str, most: int, limit: int, user: str) -> str:
        phrase = fold(query).strip()
        # Models put a phrase in quotes, as they would for a search engine.
        if phrase not in document.folded and (inner := re.fullmatch(r'" ?([^" ][^"]*)"', phrase)):
            phrase = inner[1].strip()
        if total := document.folded.count(phrase):
            entries = [
                (start, min(end, start + self._options.excerpt_chars))
                for start, end in document.glossary.about(phrase)[:most]
            ]
            first = [(span, max(fold(document.original[slice(*span)]).count(phrase), 1)) for span in entries]
            matches = islice(document.find(phrase), MOST_LOCATED)
            others = (match for match in matches if not any(start <= match[0] < end for start, end in entries))
            return self._report(document.original, total, others, most, limit, user, first)
        words = list(dict.fromkeys(re.findall(r"\w{3,}", phrase)))[:MOST_COUNTED_WORDS]
        counts = [f"{word} ({count:,})" for word in words if (count := document.folded.count(word))]
        hint = f"These of its words occur alone: {', '.join(counts)}." if counts else "Try another or a shorter word."
        return f"No matches. {hint}"

    def _report(
        self,
        text: str,
        total: int,
        matches: Iterable[Span],
        most: int,
        limit: int,
        user: str,
        first: Sequence[tuple[Span, int]] = (),
    ) -> str:
        """`first` are excerpts that go before those of the matches, each with the number of matches in it."""
        excerpts, shown = [], 0
        for span, count in [*first, *merged(text, matches, self._options.excerpt_chars, most - len(first))]:
            line = text.count("\n", 0, span[0]) + 1
            written = "\n".join(filter(str.strip, quoted(text, span).replace(USER, user).split("\n")))
            excerpts.append(bullet(f"(line {line}) {written}"))
            shown += count
        heading = f"{total:,} {'match' if total == 1 else 'matches'}"
        heading += ":" if shown == total else f". The first {shown:,} follow; a longer phrase finds others."
        return f"{heading}\n{listing(excerpts, limit - len(heading) - 1)}"


def _parse(path: str, content: bytes, limits: Limits) -> Document:
    text = read_text(path, content).replace("\r\n", "\n").replace("\r", "\n")
    # Nobody sees a trailing space, and it would keep `$` from matching.
    return Document("\n".join(line.rstrip(" \t") for line in text.split("\n")))
