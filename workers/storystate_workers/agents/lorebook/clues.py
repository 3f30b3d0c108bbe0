"""The text without which a pattern cannot match. Most turns have none of it, and so need no sandbox."""

import re
from collections.abc import Iterator, Set
from functools import lru_cache

DEEPEST_GROUP = 20
LONGEST_CLUE = 32

_TOKEN = re.compile(
    r"""(?P<open>\((?P<kind>\?(?:<?[=!]|<[^>]{0,100}>|[a-z-]{0,8}:))?)
    | (?P<repeat>(?:[?*+]|\{(?P<least>[0-9]+)(?:,[0-9]*)?\})\??)
    | (?P<other>\[(?:[^\\\]]|\\.)*\]?
        | \\(?:[pP]\{[\w=]*\}|u\{\w*\}|[ux][0-9a-fA-F]{0,4}|k<[^>|()]{0,100}>|c[A-Za-z]|[0-9]+|[A-Za-z]) | [.^$])
    | (?P<close>\)) | (?P<bar>\|) | \\?(?P<letter>.)""",
    re.VERBOSE | re.DOTALL,
)
_LOOKAROUNDS = ("?=", "?!", "?<=", "?<!")


class _TooDeep(Exception):
    pass


# Patterns with macros come here in every request.
@lru_cache(1024)
def clues(pattern: str, flags: str) -> Set[str]:
    """Every match contains one of these, apart from case. Empty if nothing is certain."""
    if "v" in flags:
        return set()
    try:
        return _of_group(_TOKEN.finditer(pattern), 0)
    except _TooDeep:
        return set()


def _of_group(tokens: Iterator[re.Match[str]], depth: int) -> set[str]:
    if depth > DEEPEST_GROUP:
        raise _TooDeep
    # In each branch a letter, a group's clues, or an empty set for whatever ends a run of letters.
    branches: list[list[str | set[str]]] = [[]]
    for token in tokens:
        atoms = branches[-1]
        if token["close"]:
            break
        if token["bar"]:
            branches.append([])
        elif token["open"]:
            inner = _of_group(tokens, depth + 1)
            atoms.append(set() if token["kind"] in _LOOKAROUNDS else inner)
        elif token["repeat"]:
            if atoms and token["repeat"][0] != "+" and not (token["least"] or "").strip("0"):
                atoms.pop()
            atoms.append(set())
        else:
            letter = token["letter"]
            atoms.append(letter if letter and letter.upper().lower() == letter.lower() else set())
    found = list(map(_best, branches))
    return set().union(*found) if all(found) else set()


def _best(atoms: list[str | set[str]]) -> set[str]:
    choices, run = [], ""
    for atom in (*atoms, set[str]()):
        if isinstance(atom, str):
            run += atom
        else:
            choices += [atom, {run[:LONGEST_CLUE]} if run else set()]
            run = ""
    return max(choices, key=lambda choice: min(map(len, choice), default=0))
