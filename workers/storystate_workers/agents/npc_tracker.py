from typing import Annotated, Any

from msgspec import Meta, Struct, structs

from storystate_workers.engine import ids
from storystate_workers.engine.agent import Context, Example
from storystate_workers.engine.budget import MOST_LISTED, Block, bullet
from storystate_workers.engine.builtin import BuiltIn, amended, command, tool, tracked, trimmed
from storystate_workers.engine.paging import Offset, page
from storystate_workers.engine.parts import Item, Name, Table
from storystate_workers.engine.store import TypedStore

NpcName = Annotated[Name, Meta(description="The character's name, as listed under NPCs. Case does not matter.")]


class Npc(Struct, forbid_unknown_fields=True):
    location: str = ""
    disposition: str = ""
    notes: str = ""


class Npcs(TypedStore):
    npcs = Table[Npc](Npc, ignore_case=True)

    async def view(self) -> dict[str, Any]:
        by_location: dict[str, list[str]] = {}
        for name, npc, _ in await self.npcs.items():
            if npc.location:
                by_location.setdefault(npc.location, []).append(name)
        return {"by_location": by_location}

    async def resolve(self, name: str) -> Item[Npc]:
        return await ids.resolve(self.npcs, name.strip(), None, "NPC")


class NpcTracker(BuiltIn):
    """The people of the story: where each one is, how they regard the player, and what else matters about them."""

    name = "studio.npc-tracker"
    store_type = Npcs
    guidance = (
        "The people that the player has met are listed under NPCs; play each as their record says. Call update_npc "
        "when someone who matters first appears, and whenever they move, change their mind about the player, or "
        "gain a secret or a debt."
    )
    examples = (
        Example(
            "I knock over the fruit stall and run.",
            '"You will regret that!" shouts Pim, the seller.',
            "The player angered Pim. Changes: Pim is angry.",
            [("update_npc", {"name": "Pim", "disposition": "angry"})],
        ),
    )

    async def load(self, context: Context[Npcs], budget: int) -> Block | None:
        return await context.store.npcs.block("## NPCs", _line, budget, "Read them with list_npcs or get_npc.")

    @tracked("A named person appears, moves, or changes their view of the player.", "location", "disposition")
    @tool
    async def update_npc(
        self,
        context: Context[Npcs],
        name: NpcName,
        location: Annotated[str | None, Meta(description="Where they are now.")] = None,
        disposition: Annotated[str | None, Meta(description="How they regard the player, such as wary.")] = None,
        notes: Annotated[
            str | None, Meta(description="History, secrets and debts. Replaces the notes, so repeat what still holds.")
        ] = None,
    ) -> str:
        """Add a non-player character or change their record. Send only the fields that change: one that you leave
        out stays as it is, and an empty one is erased."""
        npcs, name = context.store.npcs, trimmed(name, "name")
        # Models that have been giving ids to other tools write names as ids too.
        before = await npcs.find(name) or await npcs.find(name.replace("_", " "))
        after = amended(before.value if before else Npc(), location=location, disposition=disposition, notes=notes)
        await npcs.put(before.key if before else name, after)
        return f"Updated {_record(before.key, after)}" if before else f"Added {_record(name, after)}"

    @tool
    async def get_npc(self, context: Context[Npcs], name: NpcName) -> str:
        """Read one character's record, also if it was left out of your context."""
        npc = await context.store.resolve(name)
        return _record(npc.key, npc.value)

    @tool
    async def list_npcs(self, context: Context[Npcs], offset: Offset = 0) -> str:
        """Read the characters that your context leaves out, beginning with the first that was added."""
        npcs = context.store.npcs
        lines = list(map(_line, await npcs.items(offset + MOST_LISTED)))
        return page(lines, offset, await npcs.count(), context.limits.tool_result_chars) or "No NPCs."

    @tracked("A person will never matter again.")
    @tool
    async def remove_npc(self, context: Context[Npcs], name: NpcName) -> str:
        """Forget a character who will never matter again. For a death or a departure, update their notes instead."""
        npc = await context.store.resolve(name)
        await context.store.npcs.delete(npc.key)
        return f"Removed {npc.key}."

    @command("npcs")
    async def npcs(self, context: Context[Npcs], text: str) -> str:
        return await context.store.npcs.listed(_line, context.limits.tool_result_chars) or "No NPCs."


def _record(name: str, npc: Npc) -> str:
    fields = "; ".join(f"{field}: {text}" for field, text in structs.asdict(npc).items() if text)
    return f"{name} ({fields})" if fields else name


def _line(npc: Item[Npc]) -> str:
    return bullet(_record(npc.key, npc.value))
