"""Dice notation."""

import re
from dataclasses import dataclass
from random import Random

from storystate_workers.engine.failures import AgentError

MAX_DICE = 100
MAX_SIDES = 10**9
EXAMPLES = "Write for example 20, 6|6, 100>5<30, d20 or 2d6+3."

_NUMBER = "[0-9]{1,10}"
_DIE = re.compile(rf"(?:({_NUMBER})?d)?({_NUMBER}|%)((?:[<>]{_NUMBER})*)")


@dataclass(frozen=True)
class Die:
    low: int
    high: int
    sign: int = 1


@dataclass(frozen=True)
class Throw:
    dice: list[Die]
    modifier: int

    def roll(self, source: Random) -> tuple[list[int], int]:
        """Each die's face, and the total. Every face within a die's bounds is equally likely."""
        faces = [source.randint(die.low, die.high) for die in self.dice]
        return faces, self.modifier + sum(die.sign * face for die, face in zip(self.dice, faces, strict=True))


def parse(query: str) -> Throw:
    """Specs are split by `|`. A spec begins with a die, and may add or subtract further dice and numbers."""
    dice: list[Die] = []
    modifier = 0
    for spec in query.lower().split("|"):
        first, *rest = re.split(r"([+-])", re.sub(r"\s*([<>+-])\s*", r"\1", spec.strip()))
        dice += _dice(first, 1)
        for operator, term in zip(rest[::2], rest[1::2], strict=True):
            sign = 1 if operator == "+" else -1
            if re.fullmatch(_NUMBER, term):
                modifier += sign * int(term)
            else:
                dice += _dice(term, sign)
    if len(dice) > MAX_DICE:
        raise AgentError(f"A `query` may roll {MAX_DICE} dice at most.")
    return Throw(dice, modifier)


def _dice(term: str, sign: int) -> list[Die]:
    found = _DIE.fullmatch(term)
    if found is None:
        raise AgentError(f"{term!r} in `query` is not a die. {EXAMPLES}")
    count, sides = int(found[1] or 1), 100 if found[2] == "%" else int(found[2])
    if not (1 <= count <= MAX_DICE and 1 <= sides <= MAX_SIDES):
        raise AgentError(f"{term!r} in `query` needs 1 to {MAX_DICE} dice with 1 to {MAX_SIDES:,} sides.")
    low = max([1, *map(int, re.findall(r">(\d+)", found[3]))])
    high = min([sides, *map(int, re.findall(r"<(\d+)", found[3]))])
    if low > high:
        raise AgentError(f"No face of a d{sides} is within the bounds of {term!r} in `query`. Bounds are inclusive.")
    return [Die(low, high, sign)] * count
