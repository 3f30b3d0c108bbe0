"""The placeholders in instructions, notes, greetings and lore."""

import re
from collections.abc import Awaitable, Callable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cached_property, partial
from hashlib import blake2b
from random import Random
from typing import NamedTuple

from storystate import pacing
from storystate.macro_syntax import COMMENTS, MOST_MACROS, Macro, Node, has_macros, parse, written

# For one request.
MOST_INSERTED = 1_000_000
MOST_STATE_READS = 500
MOST_DICE = 100

_FIXED = {"original": "", "noop": "", "trim": "", "newline": "\n"}
_CLOCK = {"time": "%-I:%M %p", "date": "%B %-d, %Y", "weekday": "%A", "isotime": "%H:%M", "isodate": "%Y-%m-%d"}
_FROM_STATE = frozenset({"stat", "memory", "storydate"})
_WITHOUT_ARGUMENT = frozenset({"char", "user", "persona", "storydate", *_FIXED, *_CLOCK})
_WITH_ARGUMENT = frozenset({"random", "pick", "roll", "reverse", "stat", "memory"})

_DICE = re.compile(r"(?:([0-9]{1,3})?d)?([0-9]{1,9}) ?([+-] ?[0-9]{1,9})?", re.IGNORECASE)
_COMMA = re.compile(r"(?<!\\),")


class Expansion(NamedTuple):
    text: str
    # Of `{{hidden_key:...}}`, which only a lorebook's recursion sees.
    hidden_keys: Sequence[str] = ()


@dataclass
class _Allowance:
    macros: int = MOST_MACROS
    inserted: int = MOST_INSERTED
    state_reads: int = MOST_STATE_READS


@dataclass(frozen=True, kw_only=True)
class Macros:
    """Expands the texts of one request."""

    character: str
    user: str
    persona: str
    # The same for a whole conversation, and for its forks.
    seed: str
    chance: Random
    # The value of a macro that reads the state, by its name and argument. None if no agent offers it.
    from_state: Callable[[str, str], Awaitable[str | None]]
    now: datetime = field(default_factory=partial(datetime.now, UTC))
    left: _Allowance = field(default_factory=_Allowance)

    async def expand(self, text: str) -> str:
        return (await self.expand_with_keys(text)).text

    async def expand_with_keys(self, text: str) -> Expansion:
        if not has_macros(text):
            return Expansion(text)
        nodes, used = await pacing.aside(len(text) // pacing.ITEM_BYTES, parse, text, self.left.macros)
        self.left.macros -= used
        expander = _Expander(self, text)
        return Expansion(await expander.text_of(nodes), expander.hidden_keys)


def unknown_macros(text: str) -> list[str]:
    """Each once, such as `{{getvar}}` for `{{getvar::mood}}`. Those in comments do not count."""
    return list(dict.fromkeys(_unknown(parse(text, MOST_MACROS)[0])))


class _Expander:
    """Values go straight to the output, which is never parsed again."""

    def __init__(self, macros: Macros, source: str) -> None:
        self.hidden_keys: list[str] = []
        self._macros, self._source = macros, source

    async def text_of(self, nodes: Sequence[Node]) -> str:
        between_trims: list[list[str]] = [[]]
        for node in nodes:
            if isinstance(node, str):
                between_trims[-1].append(node)
            elif node.name == "trim" and _is_known(node):
                between_trims.append([])
            else:
                between_trims[-1].append(await self._expanded(node))
        first, *others = map("".join, between_trims)
        if not others:
            return first
        return "".join((first.rstrip("\r\n"), *(each.strip("\r\n") for each in others[:-1]), others[-1].lstrip("\r\n")))

    async def _expanded(self, macro: Macro) -> str:
        if macro.name in COMMENTS:
            if macro.name == "hidden_key":
                self.hidden_keys.append(await self.text_of(macro.argument))
            return ""
        if macro.name in ("random", "pick") and _is_known(macro):
            number = self._macros.chance.getrandbits(64) if macro.name == "random" else self._stable_number(macro)
            return await self.text_of(_chosen(macro.argument, number))
        argument = await self.text_of(macro.argument)
        if macro.name == "reverse" and _is_known(macro):
            return argument[::-1]
        if not _is_known(macro) or (value := await self._value(macro.name, argument.strip())) is None:
            return f"{macro.opening}{argument}{macro.closing}"
        value = value[: self._macros.left.inserted]
        self._macros.left.inserted -= len(value)
        return value

    async def _value(self, name: str, argument: str) -> str | None:
        macros = self._macros
        if name in _FROM_STATE:
            macros.left.state_reads -= 1
            return await macros.from_state(name, argument) if macros.left.state_reads >= 0 else ""
        if name in _CLOCK:
            return macros.now.strftime(_CLOCK[name])
        if name == "roll":
            dice = _dice(argument)
            return dice and str(sum(macros.chance.randint(1, dice.sides) for _ in range(dice.number)) + dice.bonus)
        return (_FIXED | {"char": macros.character, "user": macros.user, "persona": macros.persona})[name]

    def _stable_number(self, macro: Macro) -> int:
        return int.from_bytes(blake2b(b"%d" % macro.offset, key=self._digest, digest_size=8).digest())

    @cached_property
    def _digest(self) -> bytes:
        return blake2b(f"{self._macros.seed} {self._source}".encode(errors="replace")).digest()


class _Dice(NamedTuple):
    number: int
    sides: int
    bonus: int


def _dice(formula: str) -> _Dice | None:
    if (found := _DICE.fullmatch(formula)) is None:
        return None
    dice = _Dice(int(found[1] or 1), int(found[2]), int((found[3] or "0").replace(" ", "")))
    return dice if dice.sides and 0 < dice.number <= MOST_DICE else None


def _chosen(argument: Sequence[Node], number: int) -> list[Node]:
    """Only what is written divides the choices, so a comma in a name does not."""
    by_colons = any(isinstance(node, str) and "::" in node for node in argument)
    split = partial(str.split, sep="::") if by_colons else _COMMA.split
    pieces: list[Sequence[Node]] = [split(node) if isinstance(node, str) else [node] for node in argument]
    number %= 1 + sum(len(each) - 1 for each in pieces)
    chosen: list[Node] = []
    for each in pieces:
        if 0 <= number < len(each):
            chosen.append(piece.replace("\\,", ",") if isinstance(piece := each[number], str) else piece)
        # A node's last piece and the next node's first are of one choice.
        number -= len(each) - 1
    if chosen and isinstance(chosen[0], str):
        chosen[0] = chosen[0].lstrip()
    if chosen and isinstance(chosen[-1], str):
        chosen[-1] = chosen[-1].rstrip()
    return chosen


def _is_known(macro: Macro) -> bool:
    if macro.name in _WITHOUT_ARGUMENT:
        return macro.literal == ""
    if macro.name == "roll" and macro.literal is not None:
        return _dice(macro.literal) is not None
    return macro.name in _WITH_ARGUMENT and (macro.opening.endswith(":") or bool(macro.argument))


def _unknown(nodes: Sequence[Node]) -> Iterator[str]:
    for node in nodes:
        if isinstance(node, Macro) and node.name not in COMMENTS:
            if not _is_known(node):
                is_misused = not node.name or node.name in _WITHOUT_ARGUMENT | _WITH_ARGUMENT
                yield f"{node.opening}{written(node.argument, {})[:40]}}}}}" if is_misused else f"{{{{{node.name}}}}}"
            yield from _unknown(node.argument)
