"""A data file's records, and the fields that they have between them."""

import re
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from decimal import Decimal
from difflib import get_close_matches
from itertools import count, islice
from typing import Any

from storystate import exact_json
from storystate.contracts.limits import Limits
from storystate_workers.agents.agent_db.operators import caseless
from storystate_workers.agents.agent_db.rows import read_rows
from storystate_workers.engine.failures import AgentError
from storystate_workers.engine.texts import Unreadable

MOST_FIELDS = 100_000
# A longer path is data rather than a name: it is returned with its record, and cannot be asked for.
MAX_PATH_LENGTH = 500
MOST_SPELLINGS = 8
MOST_NAMED = 100
# What Python's objects take, measured on typical tables, for each byte of JSON.
MEMORY_PER_BYTE = 8
MEMORY_PER_FIELD = 1200
# CSV has no keys to count, so its bytes say too little.
MEMORY_PER_RECORD = 150
MEMORY_PER_VALUE = 70

_KINDS = {str: "string", int: "number", Decimal: "number", bool: "boolean", type(None): "null", dict: "object"}


class Field:
    """One place in the records. Arrays are looked through: their elements count as values of the field."""

    def __init__(self, keys: tuple[str, ...] = ()) -> None:
        self.keys = keys
        self.path = ".".join(keys)
        self.kinds: set[str] = set()
        self.is_array = False
        self.children: dict[str, Field] = {}
        # Whether one object has two keys that differ only in case, which then are different fields.
        self.case_matters = False

    @property
    def type(self) -> str:
        kinds = " or ".join(sorted(self.kinds, key=lambda kind: (kind == "null", kind)))
        return f"array of {kinds or 'nothing'}" if self.is_array else kinds

    def note(self, value: Any, count_field: Callable[[], None]) -> None:
        if isinstance(value, list):
            self.is_array = True
            for element in value:
                self.note(element, count_field)
            return
        self.kinds.add(_KINDS[type(value)])
        if not isinstance(value, dict):
            return
        known = len(self.children)
        for key, inner in value.items():
            if key not in self.children:
                if len(self.path) + len(key) >= MAX_PATH_LENGTH:
                    continue
                count_field()
                self.children[key] = Field((*self.keys, key))
            self.children[key].note(inner, count_field)
        if len(self.children) > known:
            self.case_matters |= len(set(map(caseless, value))) < len(value)

    def descendants(self) -> "Iterator[Field]":
        """The outermost first."""
        waiting = deque(self.children.values())
        while waiting:
            yield (field := waiting.popleft())
            waiting.extend(field.children.values())


@dataclass(frozen=True)
class Column:
    """What a name in a query stands for: one field, or several where records spell it in different cases."""

    fields: list[Field]

    @property
    def path(self) -> str:
        return self.fields[0].path

    def values(self, record: dict[str, Any]) -> list[Any]:
        """With arrays flattened."""
        found: list[Any] = []
        for field in self.fields:
            _collect(record, field.keys, found)
        return found

    def value(self, record: dict[str, Any]) -> Any:
        """As it is in the record, or None."""
        return next((found for field in self.fields if (found := _dig(record, field.keys)) is not None), None)

    def require_plain_values(self) -> None:
        field = self.fields[0]
        if field.children and all(each.kinds <= {"object", "null"} for each in self.fields):
            raise AgentError(f"`{field.path}` holds objects. Name a field inside it: {_names(field)}.")


class Table:
    def __init__(self, path: str, content: bytes, limits: Limits) -> None:
        rows = read_rows(path, content, limits.json_depth)
        self.records: list[dict[str, Any]] = [row if isinstance(row, dict) else {"value": row} for row in rows]
        self.root, fields = Field(), count(1)

        def count_field() -> None:
            if next(fields) > MOST_FIELDS:
                raise Unreadable(path, None, f"too irregular: it has more than {MOST_FIELDS:,} different fields.")

        self.root.note(self.records, count_field)
        self._by_caseless_path: dict[str, list[Field]] = {}
        for field in self.root.descendants():
            self._by_caseless_path.setdefault(caseless(field.path), []).append(field)
        self._case_matters = any(field.case_matters for field in (self.root, *self.root.descendants()))
        values = MEMORY_PER_VALUE * sum(map(len, self.records)) + MEMORY_PER_RECORD * len(self.records)
        self.memory = max(MEMORY_PER_BYTE * len(content), values) + MEMORY_PER_FIELD * next(fields)

    def grouped_by(self, keys: set[str] | None) -> dict[bytes, list[int]]:
        """The indexes of the records, by their JSON with only these keys, or with all."""
        groups: dict[bytes, list[int]] = {}
        for index, record in enumerate(self.records):
            part = record if keys is None else {key: record[key] for key in keys if key in record}
            groups.setdefault(exact_json.encode(part), []).append(index)
        return groups

    def fields_at(self, path: str) -> list[Field]:
        fields = self._by_caseless_path.get(caseless(path), [])
        exact = [field for field in fields if field.path == path] if self._case_matters else []
        return (exact or fields)[:MOST_SPELLINGS]

    def column(self, name: str) -> Column:
        if fields := self.fields_at(name) or self.fields_at(re.sub(r"\[\*?\]", "", name).strip()):
            return Column(fields)
        raise AgentError(self.no_such_field(name))

    def no_such_field(self, name: str) -> str:
        paths = {caseless(path): path for path in _paths(self.root, 10 * MOST_NAMED)}
        close = get_close_matches(caseless(name[:100]), paths, 1)
        hint = f" Did you mean `{paths[close[0]]}`?" if close else ""
        return f"There is no field `{name[:100]}`.{hint} The fields are: {_names(self.root)}."


def _paths(field: Field, most: int) -> list[str]:
    return [inner.path[:100] for inner in islice(field.descendants(), most)]


def _names(field: Field) -> str:
    paths = _paths(field, MOST_NAMED + 1)
    if len(paths) > MOST_NAMED:
        paths[-1] = "and more, which `schema` lists"
    return ", ".join(paths) or "none, since there are no records"


def _collect(node: Any, keys: tuple[str, ...], found: list[Any]) -> None:
    if isinstance(node, list):
        for element in node:
            _collect(element, keys, found)
    elif not keys:
        found.append(node)
    elif isinstance(node, dict) and keys[0] in node:
        _collect(node[keys[0]], keys[1:], found)


def _dig(node: Any, keys: tuple[str, ...]) -> Any:
    if not keys:
        return node
    if isinstance(node, list):
        return [found for element in node if (found := _dig(element, keys)) is not None]
    return _dig(node.get(keys[0]), keys[1:]) if isinstance(node, dict) else None
