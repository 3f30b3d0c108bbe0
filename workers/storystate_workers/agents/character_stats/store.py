"""The stats and their history, in exact arithmetic."""

import decimal
from collections.abc import Callable
from datetime import UTC, datetime
from decimal import Decimal

from msgspec import Struct

from storystate import pacing
from storystate_workers.engine.failures import AgentError
from storystate_workers.engine.parts import Name, Series, Table
from storystate_workers.engine.store import Changes, TypedStore

DIGITS = 30
# Tags in the history: a change that gave a stat its value, an addition that a rule binds, and any other addition.
SET, RULED, ADDED = "=", "~", ""

# From a stat's name, its value and the one that is wanted, the one that it may have. Raises `AgentError` if none.
Allowed = Callable[[str, Decimal, Decimal], Decimal]

# Wide enough that adding any two values that pass `exact` never rounds.
ARITHMETIC = decimal.Context(prec=2 * DIGITS + 2, traps=[decimal.Inexact])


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

    async def audit(self, name: str, before: Stat | None, after: Stat, reason: str, tag: str = SET) -> None:
        delta = ARITHMETIC.subtract(after.value, before.value if before else 0)
        change = StatChange(datetime.now(UTC).replace(microsecond=0), name, delta, after.value, reason)
        await self.history.append(change, tag)

    async def merge(self, changes: Changes, *, wins: bool, allowed: Allowed | None = None) -> list[str]:
        """A stat that was only added to is added to again, whatever it has become, unless it was deleted.

        An addition that a rule binds goes only as far as is `allowed` from there.
        """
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
                    total = exact(ARITHMETIC.add(stat.value, item.value.delta))
                    if allowed and item.key.endswith(RULED):
                        total = allowed(item.value.name, stat.value, total)
                except (ValueError, decimal.Inexact, AgentError):
                    lost.append(key)
                    continue
                item.value.value, item.value.delta = total, ARITHMETIC.subtract(total, stat.value)
                await self.stats.put(key, Stat(total))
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
