import decimal
import re
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from decimal import Decimal
from typing import Annotated, Any, Self

import msgspec
from msgspec import Meta, Struct

from storystate import pacing
from storystate.contracts.characters import CONFIG_FILE, Diagnostic
from storystate.contracts.jobs import Caller
from storystate.storage.tenancy.characters import CharacterFiles
from storystate_workers.engine.agent import Context, Example, Tool
from storystate_workers.engine.budget import Block, bullet
from storystate_workers.engine.builtin import MOST_CHOICES, BuiltIn, command, restricted, tool, tracked, trimmed
from storystate_workers.engine.config import AgentEntry
from storystate_workers.engine.failures import AgentError
from storystate_workers.engine.options import option
from storystate_workers.engine.parts import MAX_NAME_LENGTH, Item, Name, Series, Table
from storystate_workers.engine.services import Services
from storystate_workers.engine.store import Changes, TypedStore
from storystate_workers.engine.words import first_word

USAGE = "stats | stats set NAME VALUE [REASON] | stats delta NAME AMOUNT [REASON]"
DIGITS = 30
# Tags a change in the history that gave a stat its value, and did not add to it.
SET = "="

# Wide enough that adding any two values that pass `exact` never rounds.
_ARITHMETIC = decimal.Context(prec=2 * DIGITS + 2, traps=[decimal.Inexact])
_NAME_NUMBER_REASON = re.compile(
    r'(?:["“]([^"”]+)["”]\s*|(\S.*?))\s([+-]?(?:[0-9]+(?:\.[0-9]+)?|\.[0-9]+))(?:\s(.*))?', re.DOTALL
)

StatName = Annotated[Name, Meta(description="The stat, such as HP or gold. Case does not matter.")]
Reason = Annotated[str | None, Meta(description="What caused the change, in a few words.")]


def exact(number: Decimal) -> Decimal:
    """The number without an exponent or trailing zeros. Raises ValueError if it is out of range."""
    if number.is_zero():
        return Decimal(0)
    if number.is_finite() and -DIGITS <= number.adjusted() < DIGITS:
        whole, _, fraction = f"{number:f}".partition(".")
        if len(fraction := fraction.rstrip("0")) <= DIGITS:
            return Decimal(f"{whole}.{fraction}")
    raise ValueError(f"Expected a finite number with at most {DIGITS} digits on each side of the point")


class Stat(Struct, forbid_unknown_fields=True):
    value: Decimal

    def __post_init__(self) -> None:
        self.value = exact(self.value)


class StatChange(Struct, forbid_unknown_fields=True, omit_defaults=True):
    time: datetime
    name: Name
    delta: Decimal
    value: Decimal
    reason: str = ""

    def __post_init__(self) -> None:
        if not self.delta.is_finite():
            raise ValueError("Expected a finite delta")
        self.value = exact(self.value)


class Stats(TypedStore):
    stats = Table[Stat](Stat, ignore_case=True)
    history = Series[StatChange](StatChange)

    def open_to_defaults(self) -> Table[Stat]:
        return self.stats

    async def audit(self, name: str, before: Stat | None, after: Stat, reason: str, *, adds: bool = False) -> None:
        delta = _ARITHMETIC.subtract(after.value, before.value if before else 0)
        change = StatChange(datetime.now(UTC).replace(microsecond=0), name, delta, after.value, reason)
        await self.history.append(change, "" if adds else SET)

    async def merge(self, changes: Changes, *, wins: bool) -> list[str]:
        """A stat that was only added to is added to again, whatever it has become, unless it was deleted."""
        history = await pacing.aside(len(changes.get(self.history.collection, ())), self.history.take_appended, changes)
        changed = changes.get(self.stats.collection, {})
        keys = [self.stats.key_of(item.value.name) for item in history]
        added_to = set(keys) - {key for key, item in zip(keys, history, strict=True) if item.key.endswith(SET)}
        for key in [*added_to]:
            if wins and key in changed and await self.stats.find(key) is None and not await self.stats.is_full():
                # The other state's value is no part of the change.
                await self.stats.put(history[keys.index(key)].value.name, Stat(Decimal(0)))
            if await self.stats.find(key) is None:
                added_to.remove(key)
            else:
                changed.pop(key, None)
        lost = await super().merge(changes, wins=wins)
        async for key, item in pacing.paced(zip(keys, history, strict=True)):
            if key in added_to and (stat := await self.stats.get(key)):
                try:
                    item.value.value = exact(_ARITHMETIC.add(stat.value, item.value.delta))
                except (ValueError, decimal.Inexact):
                    lost.append(key)
                    continue
                await self.stats.put(key, Stat(item.value.value))
            if key in added_to or key not in lost:
                self.history.append_again(item)
        return lost

    async def edit(self, document: bytes) -> None:
        before = {stat.key.casefold(): stat.value async for stat in pacing.paced(await self.stats.items())}
        told = await self.history.as_json()
        await self.replace(document)
        after = pacing.paced(await self.stats.items())
        changed = [stat async for stat in after if stat.value != before.get(stat.key.casefold())]
        # The history can be far longer than the stats, so it is read only if it is needed.
        history = await self.history.items() if changed and await self.history.as_json() != told else []
        audited = {change.value.name.casefold(): Stat(change.value.value) async for change in pacing.paced(history)}
        async for name, stat, _ in pacing.paced(changed):
            # A store that is brought in with its own history needs no second account of it.
            if stat != (last := audited.get(name.casefold())):
                # A renamed stat goes on from where its history ends.
                await self.audit(name, before.get(name.casefold(), last), stat, "edited by hand")


class Rule(Struct, forbid_unknown_fields=True):
    """What an author allows the model to do with one stat."""

    min: Annotated[Decimal | None, option("Lowest")] = None
    max: Annotated[Decimal | None, option("Highest")] = None
    clamp: Annotated[bool, option("Stop at a bound", "Otherwise a change past one is refused.")] = False
    readonly: Annotated[bool, option("Read-only", "The model cannot change it.")] = False
    description: Annotated[str, Meta(max_length=1000), option("Meaning")] = ""

    def __post_init__(self) -> None:
        self.min, self.max = (None if bound is None else exact(bound) for bound in (self.min, self.max))
        if self.min is not None and self.max is not None and self.min > self.max:
            raise ValueError("Expected a `min` that is not above `max`")

    @property
    def told(self) -> str:
        bounds = [
            f"{words} {bound:f}"
            for words, bound in (("at least", self.min), ("at most", self.max))
            if bound is not None
        ]
        return "; ".join(filter(None, [self.description, ", ".join(bounds), "read-only" * self.readonly]))

    def allowed(self, name: str, before: Decimal | None, wanted: Decimal) -> Decimal:
        """An author may have put the stat past a bound. The model may then bring it closer, or leave it."""
        now = "has no value yet" if before is None else f"is {before:f}"
        if self.readonly:
            raise AgentError(f"{name} {now}, and is read-only. Narrate from that.")
        low = wanted if self.min is None else min(self.min, self.min if before is None else before)
        high = wanted if self.max is None else max(self.max, self.max if before is None else before)
        value = low if wanted < low else high if wanted > high else wanted
        if value != wanted and not self.clamp:
            bound = f"below {self.min:f}" if wanted < value else f"above {self.max:f}"
            raise AgentError(f"{name} {now}, and cannot go {bound}. Nothing changed. Narrate from that.")
        return value


class Rules(Struct):
    """In the agent's entry."""

    stats: Annotated[
        dict[Name, Rule],
        option("Rules", "The model is told them and held to them. Commands and your own code are not.", item="rule"),
    ] = {}
    closed: Annotated[
        bool,
        option("No other stats", "The model may change only those with a rule, or with no rules those that exist."),
    ] = False

    @classmethod
    def of(cls, config: Mapping[str, Any]) -> tuple[Self, list[str]]:
        """With what was ignored. An entry from before there were rules may use these keys for something else."""
        faults = []

        def read(what: str, value: Any, shape: Any, default: Any) -> Any:
            try:
                return msgspec.convert(value, shape)
            except msgspec.ValidationError as error:
                faults.append(f"{what} is ignored: {error}.")
                return default

        listed = read("`stats`", config.get("stats", {}), Annotated[dict[Name, Any], Meta(max_length=MOST_CHOICES)], {})
        stats = {name: read(f"the rule for {name!r}", rule, Rule, Rule()) for name, rule in listed.items()}
        return cls(stats, read("`closed`", config.get("closed", False), bool, False)), faults


class CharacterStats(BuiltIn):
    """Numbers such as hit points and gold, with exact arithmetic and a record of every change."""

    name = "studio.character-stats"
    store_type = Stats
    options_type = Rules
    macros = frozenset({"stat"})
    guidance = (
        "The current numbers are listed under Stats. Whenever one changes in the story, call delta_stat with the "
        "amount and a reason, and narrate from the total that it returns. Never work a total out yourself."
    )
    examples = (
        Example(
            "I give the ferryman 9 gold.",
            "He pockets it and unties the boat.",
            "The player paid 9 gold. Changes: gold down 9.",
            [("delta_stat", {"name": "gold", "delta": -9})],
            "## Stats\n- gold: 62\n- HP: 18",
        ),
        Example(
            "I climb the wall.",
            "A stone comes loose and you land badly, losing 2 HP.",
            "The player lost 2 HP. Changes: HP down 2.",
            [("delta_stat", {"name": "HP", "delta": -2})],
        ),
        Example(
            "I offer the jeweller my brooch.",
            "She weighs it, and gives you eleven silver.",
            "The player received 11 silver. Changes: silver up 11.",
            [("delta_stat", {"name": "silver", "delta": 11})],
        ),
        Example(
            "I throw two knives at the target.",
            "Both thud into the wood.",
            "The player used 2 knives. Changes: knives down 2.",
            [("delta_stat", {"name": "knives", "delta": -2})],
        ),
        Example(
            "I get four torches at the stall, for 7 gold.",
            "The boy wraps them up.",
            "The player got 4 torches and paid 7 gold. Changes: torches up 4, gold down 7.",
            [("delta_stat", {"name": "torches", "delta": 4}), ("delta_stat", {"name": "gold", "delta": -7})],
        ),
    )

    def __init__(self, entry: AgentEntry, files: CharacterFiles) -> None:
        super().__init__(entry, files)
        self._rules, self._faults = Rules.of(entry.config or {})
        self._ruled = {name.strip().casefold(): (name.strip(), rule) for name, rule in self._rules.stats.items()}
        lines = [bullet(f"{name}: {rule.told}") for name, rule in self._ruled.values() if rule.told]
        if self._rules.closed:
            lines.append(
                f"There are no stats but {', '.join(name for name, _ in self._ruled.values()) or 'those listed'}."
            )
        self.fixed_context = "\n".join(["## Stat rules", *lines]) if lines else ""

    async def check(self, services: Services, caller: Caller) -> list[Diagnostic]:
        return [Diagnostic(CONFIG_FILE, None, "warning", f"In {self.id!r}, {fault}") for fault in self._faults]

    async def callable_in_pass(self, context: Context[Stats]) -> Sequence[Tool]:
        """Once a story has stats, a small model that may name new ones makes them up."""
        names = {key: name for key, (name, _) in self._ruled.items()}
        if not (self._rules.closed and names):
            names |= {stat.key.casefold(): stat.key for stat in await context.store.stats.items(MOST_CHOICES + 1)}
        if len(names) > MOST_CHOICES or not (names or self._rules.closed):
            return self.tracked
        writable = [name for key, name in names.items() if not (key in self._ruled and self._ruled[key][1].readonly)]
        setting, adding = self.tracked
        closed = [restricted(each, "name", writable) for each in self.tracked if writable]
        return closed if self._rules.closed or not writable else [setting, restricted(adding, "name", writable)]

    async def macro(self, context: Context[Stats], name: str, argument: str) -> str:
        stat = await context.store.stats.get(argument)
        return "" if stat is None else f"{stat.value:f}"

    async def load(self, context: Context[Stats], budget: int) -> Block | None:
        return await context.store.stats.block("## Stats", _line, budget, "Call get_stats to see them.")

    @tracked("A stat is stated to have this value now.")
    @tool
    async def set_stat(
        self,
        context: Context[Stats],
        name: StatName,
        value: Annotated[Decimal, Meta(description="The new value.")],
        reason: Reason = None,
    ) -> str:
        """Create a stat or give it a known value. For a gain or a loss, use delta_stat instead."""
        name, before = await _find(context.store, name)
        return await self._change(context, name, before, _checked("`value`", value), reason)

    @tracked("A stat goes up, or down if the delta is negative.")
    @tool
    async def delta_stat(
        self,
        context: Context[Stats],
        name: StatName,
        delta: Annotated[Decimal, Meta(description="The amount to add. Negative to subtract.")],
        reason: Reason = None,
    ) -> str:
        """Add to a stat or subtract from it, and get the exact new total. A new stat starts from 0."""
        name, before = await _find(context.store, name)
        total = _ARITHMETIC.add(before.value if before else 0, _checked("`delta`", delta))
        return await self._change(context, name, before, _checked("The total", total), reason, adds=True)

    @tool
    async def get_stats(self, context: Context[Stats]) -> str:
        """List the stats with their current values."""
        return await context.store.stats.listed(_line, context.limits.tool_result_chars) or "No stats yet."

    @command("stats", USAGE)
    async def stats(self, context: Context[Stats], text: str) -> str:
        action, rest = first_word(text)
        if not action:
            return await self.get_stats(context)
        change = {"set": self.set_stat, "delta": self.delta_stat}.get(action.lower())
        found = _NAME_NUMBER_REASON.fullmatch(rest)
        if change is None or found is None:
            raise AgentError(f"Usage: {USAGE}")
        if len(name := (found[1] or found[2]).strip()) not in range(1, MAX_NAME_LENGTH + 1):
            raise AgentError(f"A stat's name has 1 to {MAX_NAME_LENGTH} characters.")
        return await change(context, name, Decimal(found[3]), (found[4] or "").strip() or "set by command")

    async def _change(
        self,
        context: Context[Stats],
        name: str,
        before: Stat | None,
        wanted: Decimal,
        reason: str | None,
        *,
        adds: bool = False,
    ) -> str:
        spelling, rule = self._ruled.get(name.casefold(), (name, None))
        name, value = name if before else spelling, wanted
        if rule and not context.is_authors:
            value = rule.allowed(name, before.value if before else None, wanted)
        elif self._rules.closed and not context.is_authors and (self._ruled or before is None):
            known = [each for each, _ in self._ruled.values()] or [
                each.key for each in await context.store.stats.items(MOST_CHOICES + 1)
            ]
            raise AgentError(
                f"You cannot change {name!r}: the list of stats is closed. It has: {', '.join(known) or 'none'}."
            )
        after = Stat(value)
        await context.store.stats.put(name, after)
        await context.store.audit(name, before, after, reason or "", adds=adds)
        stopped = "" if value == wanted else " It stopped at its bound."
        return f"{name} is now {value:f} ({f'was {before.value:f}' if before else 'a new stat'}).{stopped}"


async def _find(store: Stats, name: str) -> tuple[str, Stat | None]:
    """The stat's own spelling and its value. Stray spaces around a name must not begin a second stat."""
    plain = trimmed(name, "name")
    found = await store.stats.find(name) or await store.stats.find(plain)
    return (found.key, found.value) if found else (plain, None)


def _checked(what: str, number: Decimal) -> Decimal:
    try:
        return exact(number)
    except ValueError as error:
        raise AgentError(f"{what} is out of range. {error}.") from None


def _line(stat: Item[Stat]) -> str:
    return bullet(f"{stat.key}: {stat.value.value:f}")
