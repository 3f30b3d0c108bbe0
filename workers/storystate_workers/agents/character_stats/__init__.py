import re
from collections.abc import Sequence
from decimal import Decimal
from typing import Annotated

from msgspec import Meta

from storystate.storage.tenancy.characters import CharacterFiles
from storystate_workers.agents.character_stats.rules import Rules
from storystate_workers.agents.character_stats.store import ADDED, ARITHMETIC, RULED, SET, Stat, Stats, exact
from storystate_workers.engine.agent import Context, Example, Tool
from storystate_workers.engine.budget import Block, bullet
from storystate_workers.engine.builtin import MOST_CHOICES, BuiltIn, command, restricted, tool, tracked, trimmed
from storystate_workers.engine.config import AgentEntry
from storystate_workers.engine.failures import AgentError
from storystate_workers.engine.parts import MAX_NAME_LENGTH, Item, Name
from storystate_workers.engine.store import Changes
from storystate_workers.engine.words import first_word

USAGE = "stats | stats set NAME VALUE [REASON] | stats delta NAME AMOUNT [REASON]"
_NAME_NUMBER_REASON = re.compile(
    r'(?:["“]([^"”]+)["”]\s*|(\S.*?))\s([+-]?(?:[0-9]+(?:\.[0-9]+)?|\.[0-9]+))(?:\s(.*))?', re.DOTALL
)

StatName = Annotated[Name, Meta(description="The stat, such as HP or gold. Case does not matter.")]
Reason = Annotated[str | None, Meta(description="What caused the change, in a few words.")]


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
        self._rules, faults = Rules.of(entry.config)
        self.fixed_context = self._rules.told
        for fault in faults:
            self.note_fault("warning", f"In {self.id!r}, {fault}")

    async def callable_in_pass(self, context: Context[Stats]) -> Sequence[Tool]:
        """Once a story has stats, a small model that may name new ones makes them up."""
        names = dict(self._rules.names)
        if not (self._rules.closed and names):
            names |= {stat.key.casefold(): stat.key for stat in await context.store.stats.items(MOST_CHOICES + 1)}
        if len(names) > MOST_CHOICES or not (names or self._rules.closed):
            return self.tracked
        writable = [name for name in names.values() if not ((rule := self._rules.rule_for(name)) and rule.readonly)]
        setting, adding = self.tracked
        closed = [restricted(each, "name", writable) for each in self.tracked if writable]
        return closed if self._rules.closed or not writable else [setting, restricted(adding, "name", writable)]

    async def merge(self, store: Stats, changes: Changes, *, wins: bool) -> list[str]:
        """A write that `wins` was acknowledged, and must hold wherever it leaves the stat."""
        return await store.merge(changes, wins=wins, allowed=None if wins else self._rules.within_bounds)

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
        total = ARITHMETIC.add(before.value if before else 0, _checked("`delta`", delta))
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
        name = name if before else self._rules.names.get(name.casefold(), name)
        value = wanted if context.is_authors else await self._allowed(context.store, name, before, wanted)
        after = Stat(value)
        await context.store.stats.put(name, after)
        is_ruled = not context.is_authors and self._rules.rule_for(name)
        await context.store.audit(name, before, after, reason or "", (RULED if is_ruled else ADDED) if adds else SET)
        stopped = "" if value == wanted else " It stopped at its bound."
        return f"{name} is now {value:f} ({f'was {before.value:f}' if before else 'a new stat'}).{stopped}"

    async def _allowed(self, store: Stats, name: str, before: Stat | None, wanted: Decimal) -> Decimal:
        """The value that the model may give the stat. Raises `AgentError` if there is none."""
        rules = self._rules
        if rule := rules.rule_for(name):
            return rule.allowed(name, before.value if before else None, wanted)
        if rules.closed and (rules.names or before is None):
            known = [*rules.names.values()] or [each.key for each in await store.stats.items(MOST_CHOICES + 1)]
            raise AgentError(
                f"You cannot change {name!r}: the list of stats is closed. It has: {', '.join(known) or 'none'}."
            )
        return wanted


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
