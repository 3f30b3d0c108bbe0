from collections import Counter
from typing import Annotated, Any

from msgspec import Meta, Struct

from storystate_workers.engine.agent import Context, Example
from storystate_workers.engine.budget import Block, bullet
from storystate_workers.engine.builtin import BuiltIn, amended, command, tool, tracked, trimmed
from storystate_workers.engine.parts import Name, Series, Table, Value
from storystate_workers.engine.store import Changes, TypedStore

RECENT_MOVES = 10


class Place(Struct, forbid_unknown_fields=True):
    description: str = ""
    notes: str = ""


class Whereabouts(TypedStore):
    current = Value[str | None](Name | None, None)
    places = Table[Place](Place, ignore_case=True)
    # Every arrival, oldest first.
    history = Series[str](Name)

    async def merge(self, changes: Changes, *, wins: bool) -> list[str]:
        arrivals = self.history.take_appended(changes)
        lost = await super().merge(changes, wins=wins)
        for arrival in () if self.current.name in lost else arrivals:
            self.history.append_again(arrival)
        return lost

    async def view(self) -> dict[str, Any]:
        return {"visits": dict(Counter(move.value for move in await self.history.items()))}

    async def described(self) -> list[str]:
        """The current place, with what matters most first, where a tight budget keeps it."""
        if (name := await self.current.get()) is None:
            return []
        place = await self.places.get(name) or Place()
        facts = {"Current location": name, "Description": place.description, "Notes": place.notes}
        return [bullet(f"{label}: {text}") for label, text in facts.items() if text]


class Location(BuiltIn):
    """Where the scene is set, what is known of each place, and the way that the player came."""

    name = "studio.location"
    store_type = Whereabouts
    guidance = (
        "The scene takes place where Location says. Keep your descriptions true to it. Whenever the player goes "
        "somewhere else, even to another room, call move_to before you describe their arrival."
    )
    examples = (
        Example(
            "I go to the library.",
            "You push through its doors. Shelves rise into the dark.",
            "The player went to a different place, the library. Changes: location.",
            [("move_to", {"location": "Library"})],
            "## Location\n- Current location: Courtyard",
        ),
        Example(
            "I follow her downstairs.",
            "The steps end in a steamy kitchen.",
            "The player went to a different place, the kitchen. Changes: location.",
            [("move_to", {"location": "Kitchen"})],
        ),
    )

    async def load(self, context: Context[Whereabouts], budget: int) -> Block | None:
        lines = await context.store.described()
        fetch = "move_to with the same place gives it all."
        return Block("## Location", lines, fetch=fetch, is_text=True) if lines else None

    @tracked("The player arrives at another place.")
    @tool
    async def move_to(
        self,
        context: Context[Whereabouts],
        location: Annotated[Name, Meta(description="The place's name. Use the same one when returning.")],
        description: Annotated[str | None, Meta(description="What it is like, in a sentence or two.")] = None,
        notes: Annotated[str | None, Meta(description="What to remember here: exits, dangers, things left.")] = None,
    ) -> str:
        """Set where the player is. A known place keeps its description and notes unless you send new ones.
        Name the current place to change them without moving."""
        store, name = context.store, trimmed(location, "location")
        known = await store.places.find(name)
        name = known.key if known else name
        if not known or description is not None or notes is not None:
            place = amended(known.value if known else Place(), description=description, notes=notes)
            await store.places.put(name, place)
        if name.casefold() != (await store.current.get() or "").casefold():
            await store.history.append(name)
        await store.current.set(name)
        return "\n".join(await store.described())

    @command("location")
    async def location(self, context: Context[Whereabouts], text: str) -> str:
        lines = await context.store.described() or ["No location yet."]
        if moves := await context.store.history.items(RECENT_MOVES, reverse=True):
            lines.append(bullet("Recent moves: " + " → ".join(move.value for move in reversed(moves))))
        return "\n".join(lines)
