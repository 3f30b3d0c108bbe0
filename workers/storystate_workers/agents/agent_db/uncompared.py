"""Telling the model of the values that a comparison passed over, so that it does not take its answer for whole."""

from collections.abc import Callable, Iterable
from typing import Any

from storystate import exact_json

MOST_NAMED_FIELDS = 3
LONGEST_QUOTE = 40


class Uncompared:
    def __init__(self) -> None:
        # By a field's path: how many, and the first.
        self._found: dict[str, tuple[int, Any]] = {}

    def add(self, path: str, values: Iterable[Any], is_comparable: Callable[[Any], bool]) -> None:
        """A null or empty value is known to be missing, and is not counted."""
        others = [value for value in values if value not in (None, "") and not is_comparable(value)]
        if len(others) > self._found.get(path, (0, None))[0]:
            self._found[path] = len(others), others[0]

    @property
    def note(self) -> str:
        told = [
            f"In `{path[:LONGEST_QUOTE]}`, {counted(count)} could not be compared, such as "
            f"{exact_json.encode(first).decode()[:LONGEST_QUOTE]}."
            for path, (count, first) in list(self._found.items())[:MOST_NAMED_FIELDS]
        ]
        return " ".join([*told, "Read such values with `distinct`."]) if told else ""


def counted(count: int) -> str:
    return f"{count:,} {'value' if count == 1 else 'values'}"
