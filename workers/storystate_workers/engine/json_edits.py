"""Comparing JSON values, and making an edit of one value on another."""

from collections import Counter
from typing import Any

from storystate import exact_json

# Stands for a value that is not there.
GONE: Any = object()


def is_same(first: Any, second: Any) -> bool:
    """Languages order keys and spell numbers in their own ways. Python's `==` allows that, but takes true for 1."""
    if isinstance(first, dict) and isinstance(second, dict):
        return all(is_same(first.get(key, GONE), second.get(key, GONE)) for key in first | second)
    if isinstance(first, list) and isinstance(second, list):
        return len(first) == len(second) and all(map(is_same, first, second))
    return first == second and isinstance(first, bool) == isinstance(second, bool)


def edited_alike(present: Any, before: Any, after: Any) -> Any:
    """`present`, with the fields and elements that differ between `before` and `after`, and nothing else of theirs."""
    if is_same(before, present):
        return after
    if is_same(before, after):
        return present
    if isinstance(before, dict) and isinstance(after, dict):
        present = present if isinstance(present, dict) else {}
        fields = {
            key: edited_alike(*(each.get(key, GONE) for each in (present, before, after))) for key in present | after
        }
        return {key: value for key, value in fields.items() if value is not GONE}
    if isinstance(before, list) and isinstance(after, list):
        kept = _less(present if isinstance(present, list) else [], _less(before, after))
        return kept + _less(after, before)
    return after


def _less(elements: list[Any], others: list[Any]) -> list[Any]:
    spare, left = Counter(map(exact_json.encode, others)), []
    for element in elements:
        spare[encoded := exact_json.encode(element)] -= 1
        if spare[encoded] < 0:
            left.append(element)
    return left
