"""What an author should hear about a book when the character is saved."""

import asyncio
from collections.abc import Sequence

from storystate.macro_syntax import has_macros
from storystate_workers.agents.lorebook.book import Book
from storystate_workers.agents.lorebook.entries import Options, Pattern
from storystate_workers.engine.macros import unknown_macros
from storystate_workers.engine.sandboxing import TenantSandbox
from storystate_workers.sandboxes.patterns.client import BadPattern
from storystate_workers.sandboxes.patterns.messages import Trial

MOST_NAMED = 5
MOST_OF_A_KIND = 20


async def warnings_for(book: Book, options: Options, sandbox: TenantSandbox) -> list[str]:
    ignored = [f"{feature} is not supported, and is ignored in {_named(ids)}." for feature, ids in book.ignored.items()]
    if not (book.keys or book.keyless) and not all(entry.off for entry in book.entries):
        ignored.append("No entry has `keys` or is `constant`, so none is ever put in a prompt.")
    kinds = (ignored, await _bad_patterns(book, sandbox), await asyncio.to_thread(_unknown_macros, book))
    return [*_over_budget(book, options), *(warning for kind in kinds for warning in _first(kind))]


def _over_budget(book: Book, options: Options) -> list[str]:
    counted = [entry for entry in book.entries if not entry.off and not entry.ignores_budget]
    budget = f"the `budget` of {options.budget:,} characters"
    warnings = []
    if long := [entry.id for entry in counted if len(entry.content) > options.budget]:
        warnings.append(f"The text of {_named(long)} is longer than {budget}, so it is left out. Raise the budget.")
    constant = sum(len(entry.content) for entry in counted if entry.constant and len(entry.content) <= options.budget)
    if constant > options.budget:
        warnings.append(f"The constant entries have {constant:,} characters, more than {budget}. Raise the budget.")
    return warnings


async def _bad_patterns(book: Book, sandbox: TenantSandbox) -> list[str]:
    if not (keys := [key for key in book.keys if isinstance(key, Pattern) and not has_macros(key.text)]):
        return []
    try:
        outcomes = await (await sandbox.patterns()).test([Trial(key.text, key.flags) for key in keys], [])
    except BadPattern as error:
        return [f"The book's patterns could not be checked. {error}"]
    return [
        f"The pattern {key!s:.200} of entry {book.keys[key].id} never matches, since it is not valid: {outcome}."
        for key, outcome in zip(keys, outcomes, strict=True)
        if isinstance(outcome, str)
    ]


def _unknown_macros(book: Book) -> list[str]:
    users: dict[str, list[str]] = {}
    for entry in book.entries:
        for macro in () if entry.off else unknown_macros(entry.content):
            users.setdefault(macro, []).append(entry.id)
    return [f"The macro {macro} is unknown, and stays as text in {_named(ids)}." for macro, ids in users.items()]


def _first(warnings: list[str]) -> list[str]:
    more = len(warnings) - MOST_OF_A_KIND
    return [*warnings[:MOST_OF_A_KIND], f"There are {more:,} more warnings like the last."] if more > 0 else warnings


def _named(ids: Sequence[str]) -> str:
    more = f" and {len(ids) - MOST_NAMED:,} more" if len(ids) > MOST_NAMED else ""
    return f"{'entry' if len(ids) == 1 else 'entries'} {', '.join(ids[:MOST_NAMED])}{more}"
