"""Applying a filter to a table."""

import re
import time
from collections.abc import Iterable, Sequence
from operator import contains
from typing import Any

from storystate import exact_json
from storystate_workers.agents.agent_db.filters import Condition, Group
from storystate_workers.agents.agent_db.operators import Compares, Equals, HasText, LiteralOr, Not, OneOf, Present, Test
from storystate_workers.agents.agent_db.table import Column, Table
from storystate_workers.agents.agent_db.uncompared import Uncompared, counted
from storystate_workers.engine.failures import AgentError

MOST_ALTERNATIVES = 10

_ALTERNATIVES = re.compile(r" ?(?:,|\|\|?) ?| or ")
_YEAR = re.compile("[0-9]{4}")
_SECOND_CONDITION = re.compile(r"(?:,| and| or) ([\w.]+): ")


def select(table: Table, query: Group, cpu_seconds: float, uncompared: Uncompared | None = None) -> list[int]:
    """The indexes of the records that pass, in the order of the file."""
    return sorted(_Selection(table, cpu_seconds, Uncompared() if uncompared is None else uncompared).kept_by(query))


class _Selection:
    """Every condition is tried on every record, so that a mistake in one is reported whatever the others keep."""

    def __init__(self, table: Table, cpu_seconds: float, uncompared: Uncompared) -> None:
        self._table = table
        self._uncompared = uncompared
        self._all = set(range(len(table.records)))
        self._deadline = time.thread_time() + cpu_seconds

    def kept_by(self, part: Condition | Group) -> set[int]:
        if isinstance(part, Condition):
            column = self._table.column(part.field)
            # A missing field, or an empty array, reads as null.
            values = [column.values(record) or [None] for record in self._table.records]
            return self._passing(part.test, column, values)
        if part.logic == "or":
            return _union(map(self.kept_by, part.parts))
        kept = self._all
        for inner in part.parts:
            kept = kept & self.kept_by(inner)
        return kept if part.logic == "and" else self._all - kept

    def _passing(self, test: Test, column: Column, values: list[list[Any]]) -> set[int]:
        if time.thread_time() > self._deadline:
            raise AgentError("The filter was stopped at its CPU limit. Use fewer conditions.")
        match test:
            case Not():
                return self._all - self._passing(test.test, column, values)
            case OneOf():
                return _union(self._passing(option, column, values) for option in test.tests)
            case LiteralOr():
                return _indexes(test.literal, values) or self._passing(test.otherwise, column, values)
        if test not in (Present(), Equals("null")):
            column.require_plain_values()
        kept = _indexes(test, values)
        if isinstance(test, Compares):
            self._uncompared.add(column.path, (value for found in values for value in found), test.applies_to)
        if not kept and isinstance(test, Compares):
            _require_comparable(test, column, values)
        if not kept and isinstance(test, Equals):
            self._refuse_other_syntax(test.text, column, values)
        return kept

    def _refuse_other_syntax(self, text: str, column: Column, values: list[list[Any]]) -> None:
        """For a value that no record has. If it is another language's operator, an empty answer would mislead."""
        if (second := _SECOND_CONDITION.search(text)) and self._table.fields_at(second[1]):
            raise AgentError(f"Put the condition on `{second[1]}` on a line of its own. For either one, use `or:`.")
        options, bare = _ALTERNATIVES.split(text), text.strip("=*% ")
        meant: Sequence[Test] = []
        if 1 < len(options) <= MOST_ALTERNATIVES:
            written, meant = f"[{', '.join(options)}]", [Equals(option) for option in options]
        elif bare and bare != text:
            written, meant = (bare, [Equals(bare)]) if text[0] == "=" else (f"~{bare}", [HasText(contains, bare)])
        elif _YEAR.fullmatch(text):
            written, meant = f"{text}...", [HasText(str.startswith, f"{text}-")]
        if meant and all(_indexes(test, values) for test in meant):
            raise AgentError(f"No `{column.path}` is exactly `{text[:100]}`. Did you mean `{written[:100]}`?")


def _indexes(test: Any, values: list[list[Any]]) -> set[int]:
    passes = test.passes
    return {index for index, found in enumerate(values) if any(map(passes, found))}


def _union(sets: Iterable[set[int]]) -> set[int]:
    united: set[int] = set()
    for each in sets:
        united |= each
    return united


def _require_comparable(test: Compares, column: Column, values: list[list[Any]]) -> None:
    present = [value for found in values for value in found if value is not None]
    if present and not any(map(test.applies_to, present)):
        example = exact_json.encode(present[0]).decode()[:100]
        raise AgentError(
            f"`{column.path}` has values such as {example}, which cannot be compared with {test.bounds[0][1]}: "
            f"{counted(len(present))} could not be compared, and it has no others. "
            "Compare numbers with numbers and dates with dates, or match text with ~ or `...`."
        )
