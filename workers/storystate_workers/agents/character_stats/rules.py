"""The rules in the agent's entry, which bind the model and not the author."""

from collections.abc import Mapping
from decimal import Decimal
from functools import cached_property
from typing import Annotated, Any, Self

import msgspec
from msgspec import Meta, Struct

from storystate_workers.agents.character_stats.store import exact
from storystate_workers.engine.budget import bullet
from storystate_workers.engine.builtin import MOST_CHOICES
from storystate_workers.engine.failures import AgentError
from storystate_workers.engine.options import option
from storystate_workers.engine.parts import Name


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


class Rules(Struct, dict=True):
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

    @cached_property
    def names(self) -> dict[str, str]:
        """As the author spells them, by their folded form."""
        return {name.strip().casefold(): name.strip() for name in self.stats}

    def rule_for(self, name: str) -> Rule | None:
        return self._by_folded_name.get(name.casefold())

    def within_bounds(self, name: str, before: Decimal, wanted: Decimal) -> Decimal:
        return rule.allowed(name, before, wanted) if (rule := self.rule_for(name)) else wanted

    @property
    def told(self) -> str:
        lines = [bullet(f"{self.names[key]}: {rule.told}") for key, rule in self._by_folded_name.items() if rule.told]
        if self.closed:
            lines.append(f"There are no stats but {', '.join(self.names.values()) or 'those listed'}.")
        return "\n".join(["## Stat rules", *lines]) if lines else ""

    @cached_property
    def _by_folded_name(self) -> dict[str, Rule]:
        return {name.strip().casefold(): rule for name, rule in self.stats.items()}
