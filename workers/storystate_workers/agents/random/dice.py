"""Dice notation."""

import re
from dataclasses import dataclass, field
from random import Random
from typing import NamedTuple

from storystate_workers.engine.failures import AgentError

MAX_DICE = 100
MAX_SIDES = 10**9
EXAMPLES = "Write for example 20, 6|6, 100>5<30, d20, 2d6+3, 2d20kh1, 4d6dl1, 3d6! or 4dF."
BOUNDS_ARE_NO_TARGET = "< and > limit the faces. For a check against a target, roll without them."

_NUMBER = "[0-9]{1,10}"
# The letter for a die is w in German, t in Swedish, and k in Polish and Czech.
_DIE = re.compile(
    rf"(?:(?P<count>{_NUMBER})?(?P<letter>[dwtkдк]))?(?P<sides>{_NUMBER}|%|f)(?P<explodes>!)?"
    rf"(?:(?P<choice>kh|kl|dh|dl|k|d(?=[0-9]))(?P<chosen>{_NUMBER})?)?"
    rf"(?P<bounds>(?:[<>]{_NUMBER})*)(?:[*x](?P<factor>{_NUMBER}))?"
)
_COMPARISON = re.compile(r"([^<>=≤≥]+)[<>=≤≥]+([0-9]+)")
# Full-width forms, and the signs of typeset text.
_PLAIN = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)} | str.maketrans("−–×", "--*")
_NEEDLESS_SPACE = re.compile(r" ?([<>=≤≥+*!-]) ?| (?=x|k[hl]|d[hl])|(?<=x) ")


@dataclass(frozen=True)
class Die:
    low: int
    high: int
    # What its face is multiplied by.
    sign: int = 1
    # Its highest face adds another die.
    explodes: bool = False

    def faces(self, source: Random) -> list[int]:
        faces = [source.randint(self.low, self.high)]
        while self.explodes and faces[-1] == self.high:
            faces.append(source.randint(self.low, self.high))
        return faces


class Choice(NamedTuple):
    """Which of a term's dice count."""

    dice: range
    # `kh`, `kl`, `dh` or `dl`: keep or drop the highest or lowest.
    rule: str
    chosen: int

    def dropped(self, faces: list[int]) -> list[int]:
        ordered = sorted(faces, reverse=self.rule[1] == "h")
        return ordered[self.chosen :] if self.rule[0] == "k" else ordered[: self.chosen]


class Result(NamedTuple):
    # Those that were dropped too.
    faces: list[int]
    dropped: list[int]
    total: int


@dataclass
class Throw:
    dice: list[Die]
    modifier: int
    choices: list[Choice] = field(default_factory=list)
    # Where other dice rollers read the query otherwise, so that a model may have meant something else.
    notes: list[str] = field(default_factory=list)

    def result(self, source: Random) -> Result:
        """Every face within a die's bounds is equally likely."""
        rolled = [die.faces(source) for die in self.dice]
        total = self.modifier + sum(die.sign * sum(faces) for die, faces in zip(self.dice, rolled, strict=True))
        dropped: list[int] = []
        for choice in self.choices:
            left_out = choice.dropped([face for index in choice.dice for face in rolled[index]])
            total -= self.dice[choice.dice.start].sign * sum(left_out)
            dropped += left_out
        return Result([face for faces in rolled for face in faces], dropped, total)

    def roll(self, source: Random) -> tuple[list[int], int]:
        """Each die's face, and the total."""
        faces, _, total = self.result(source)
        return faces, total


def parse(query: str) -> Throw:
    """Specs are split by `|`. A spec begins with a die, and may add or subtract further dice and numbers."""
    throw = Throw([], 0)
    for written in query.translate(_PLAIN).lower().split("|"):
        spec = _NEEDLESS_SPACE.sub(r"\1", " ".join(written.split()))
        first, *rest = re.split(r"([+-])", spec)
        _add_dice(throw, first, 1, spec)
        if first.isdigit() and not all(map(str.isdigit, rest[1::2])):
            throw.notes.append(f"In {spec}, {first} was rolled as a d{first}. To add a number, put it after the dice.")
        for operator, term in zip(rest[::2], rest[1::2], strict=True):
            sign = 1 if operator == "+" else -1
            if re.fullmatch(_NUMBER, term):
                throw.modifier += sign * int(term)
            elif re.match(rf"{_NUMBER}(?![0-9dwtkдк])", term):
                # Only a spec's first number is a die without its d.
                raise _not_a_die(term, spec)
            else:
                _add_dice(throw, term, sign, spec)
    if len(throw.dice) > MAX_DICE:
        raise AgentError(f"A `query` may roll {MAX_DICE} dice at most.")
    return throw


def _add_dice(throw: Throw, term: str, sign: int, spec: str) -> None:
    found = _DIE.fullmatch(term)
    is_fancy = found and (found["explodes"] or found["choice"] or found["factor"] or found["sides"] == "f")
    if found is None or (is_fancy and (found["bounds"] or not found["letter"])):
        raise _not_a_die(term, spec)
    count, sides = int(found["count"] or 1), {"%": 100, "f": 3}.get(found["sides"]) or int(found["sides"])
    if not (1 <= count <= MAX_DICE and 1 <= sides <= MAX_SIDES):
        raise AgentError(f"{term!r} in `query` needs 1 to {MAX_DICE} dice with 1 to {MAX_SIDES:,} sides.")
    if found["explodes"] and sides == 1:
        raise AgentError(f"{term!r} in `query` would explode for ever. Give it two sides or more.")
    low = max([1, *map(int, re.findall(r">(\d+)", found["bounds"]))])
    high = min([sides, *map(int, re.findall(r"<(\d+)", found["bounds"]))])
    if low > high:
        raise AgentError(f"No face of a d{sides} is within the bounds of {term!r} in `query`. Bounds are inclusive.")
    # `6>6` is how a spec says a plain 6.
    if (low, high) != (1, sides) and (found["letter"] or low < high):
        beyond = [f"under {low}"] * (low > 1) + [f"over {high}"] * (high < sides)
        throw.notes.append(f"In {term}, no face {' or '.join(beyond)} could come. {BOUNDS_ARE_NO_TARGET}")
    if found["choice"]:
        throw.choices.append(_choice(found, range(len(throw.dice), len(throw.dice) + count)))
    low, high = (-1, 1) if found["sides"] == "f" else (low, high)
    throw.dice += [Die(low, high, sign * int(found["factor"] or 1), bool(found["explodes"]))] * count


def _choice(term: re.Match[str], dice: range) -> Choice:
    rule, chosen = {"k": "kh", "d": "dl"}.get(term["choice"], term["choice"]), int(term["chosen"] or 1)
    if not 1 <= (chosen if rule[0] == "k" else len(dice) - chosen) <= len(dice):
        raise AgentError(f"{term[0]!r} in `query` must keep at least one die, and no more than it rolls.")
    return Choice(dice, rule, chosen)


def _not_a_die(term: str, spec: str) -> AgentError:
    if (check := _COMPARISON.match(spec)) and not check[1].isdigit():
        return AgentError(
            f"A `query` cannot compare, so nothing was rolled. Roll {check[1]}, and compare the result with "
            f"{check[2]} yourself."
        )
    return AgentError(f"{term!r} in `query` is not a die. {EXAMPLES}")
