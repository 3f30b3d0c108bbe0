from datetime import UTC, datetime
from typing import Annotated

from msgspec import Meta, Struct

from storystate import exact_json
from storystate_workers.agents.random import dice
from storystate_workers.engine.agent import Context
from storystate_workers.engine.builtin import BuiltIn, command, tool
from storystate_workers.engine.failures import AgentError
from storystate_workers.engine.parts import Series
from storystate_workers.engine.store import TypedStore

KEPT_ROLLS = 100
MAX_QUERY_LENGTH = 1000

Bound = Annotated[int, Meta(ge=-dice.MAX_SIDES, le=dice.MAX_SIDES)]


class Roll(Struct, forbid_unknown_fields=True):
    time: datetime
    query: str
    rolls: list[int]
    total: int


class Rolls(TypedStore):
    history = Series[Roll](Roll, counted=True)

    async def record(self, query: str, rolls: list[int], total: int) -> None:
        await self.history.trim(min(KEPT_ROLLS, self.limits.store_items) - 1)
        await self.history.append(Roll(datetime.now(UTC).replace(microsecond=0), query, rolls, total))


class RandomAgent(BuiltIn):
    """Fair dice and percentages that the operating system's random source decides, with a history of recent rolls."""

    name = "studio.random"
    store_type = Rolls
    draws_by_chance = True
    guidance = (
        "When chance decides something, call roll_dice before you describe it, and let the result stand. For a "
        "check, roll d20: 10 or more succeeds, or 15 or more if it is hard. Never make up a roll."
    )

    @tool
    async def roll_dice(
        self,
        context: Context[Rolls],
        query: Annotated[
            str,
            Meta(
                description="Such as d20, 2d6+3, 2d20kh1 (keep the highest), 4d6dl1 (drop the lowest), 3d6! "
                "(exploding), 4dF, 6|6 (two d6), or 100>5<30 (a d100 kept within 5 to 30). Leave the target out."
            ),
        ],
    ) -> str:
        """Roll real dice. Use this whenever chance decides, because numbers that you pick are not random."""
        if len(query) > MAX_QUERY_LENGTH:
            raise AgentError(f"`query` may have {MAX_QUERY_LENGTH:,} characters. {dice.EXAMPLES}")
        throw = dice.parse(query)
        rolls, dropped, total = throw.result(context.chance)
        await context.store.record(query, rolls, total)
        answer: dict[str, object] = {"rolls": rolls, "total": total}
        if dropped:
            answer["dropped"] = dropped
        if throw.notes:
            answer["note"] = " ".join(dict.fromkeys(throw.notes))
        return exact_json.encode(answer).decode()

    @tool
    async def random_percent(
        self,
        context: Context[Rolls],
        min: Annotated[Bound, Meta(description="The lowest possible result.")] = 0,  # noqa: A002
        max: Annotated[Bound, Meta(description="The highest possible result.")] = 100,  # noqa: A002
    ) -> str:
        """Draw a whole number from min to max, both included, for a chance that is given as a percentage."""
        if min > max:
            raise AgentError(f"`min` ({min}) is greater than `max` ({max}). Swap them, or give both.")
        drawn = context.chance.randint(min, max)
        await context.store.record(f"{min}..{max}", [drawn], drawn)
        return str(drawn)

    @command("roll", "roll DICE")
    async def roll(self, context: Context[Rolls], text: str) -> str:
        if not text:
            raise AgentError(f"Usage: roll DICE. {dice.EXAMPLES}")
        return await self.roll_dice(context, text)
