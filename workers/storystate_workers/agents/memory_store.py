import asyncio
from typing import Annotated

from msgspec import Meta

from storystate_workers.engine.agent import Context, Example
from storystate_workers.engine.budget import Block, bullet, listing
from storystate_workers.engine.builtin import BuiltIn, command, tool, tracked
from storystate_workers.engine.failures import AgentError
from storystate_workers.engine.parts import MAX_NAME_LENGTH, Item, Name, Table
from storystate_workers.engine.store import TypedStore
from storystate_workers.engine.words import first_word
from storystate_workers.lookup.ranking import ranked

USAGE = "memory | memory set KEY VALUE | memory get KEY | memory delete KEY"
SEARCHED_AT_ONCE = 1000
MOST_MATCHING = 40

Key = Annotated[Name, Meta(description="A short, stable name for the fact, such as user_name.")]


class Memories(TypedStore):
    memories = Table[str](str)

    async def matching(self, query: str, language: str) -> list[Item[str]]:
        """The best first, and the newest among equals."""
        items: list[Item[str]] = []
        while page := await self.memories.items(
            SEARCHED_AT_ONCE, after=items[-1].position if items else None, reverse=True
        ):
            items += page
            # A large store must not hold up the other jobs of the process.
            await asyncio.sleep(0)
        texts = [f"{item.key}: {item.value}" for item in items]
        order = await asyncio.to_thread(ranked, query, texts, language)
        return [items[index] for index in order]


class MemoryStore(BuiltIn):
    """Named facts that the character keeps, however long the conversation gets."""

    name = "studio.memory-store"
    store_type = Memories
    macros = frozenset({"memory"})
    reorders = True
    guidance = (
        "Your memories are listed under Memories. As soon as you learn something that will matter later, such as "
        "a name, a promise or a preference, store it with set_memory. Use the same key to correct a fact. Look "
        "with search_memory before you ask for something that you may already know."
    )
    examples = (
        Example(
            "I grew up in Varn with my uncle Osric, you know.",
            '"A cold town," he says.',
            "The player told a personal fact. Changes: new memory.",
            [("set_memory", {"key": "childhood", "value": "Grew up in Varn with uncle Osric."})],
            "## Memories\n- trade: The player is a weaver.",
        ),
    )

    async def macro(self, context: Context[Memories], name: str, argument: str) -> str:
        return await context.store.memories.get(argument) or ""

    async def load(self, context: Context[Memories], budget: int) -> Block | None:
        fetch = "Find them with search_memory or get_memory."
        return await context.store.memories.block("## Memories", _line, budget, fetch)

    async def reorder(self, context: Context[Memories], block: Block) -> Block:
        return block.led_by([*map(_line, await context.matching(context.store.memories, _line, MOST_MATCHING))])

    @tracked("Remember a new fact that will matter later.")
    @tool
    async def set_memory(
        self,
        context: Context[Memories],
        key: Key,
        value: Annotated[str, Meta(description="The fact, written so that it makes sense on its own.")],
    ) -> str:
        """Remember a fact for the rest of the story. An existing key is overwritten, which corrects it."""
        await context.store.memories.put(key, value)
        return f"Remembered {key}."

    @tool
    async def get_memory(self, context: Context[Memories], key: Key) -> str:
        """Recall one fact by its exact key."""
        value = await context.store.memories.get(key)
        if value is None:
            raise _missing(key)
        return value

    @tracked("Forget a fact that has become untrue.")
    @tool
    async def delete_memory(self, context: Context[Memories], key: Key) -> str:
        """Forget a fact that is no longer true."""
        if not await context.store.memories.delete(key):
            raise _missing(key)
        return f"Forgot {key}."

    @tool
    async def search_memory(
        self,
        context: Context[Memories],
        query: Annotated[str, Meta(max_length=1000, description="Words to look for in keys and values.")],
    ) -> str:
        """Search all memories, including those left out of your context. The best matches come first."""
        lines = list(map(_line, await context.store.matching(query, context.language)))
        hint = "Use more exact words."
        return listing(lines, context.limits.tool_result_chars, hint) or f"No memory mentions {query!r}."

    @command("memory", USAGE)
    async def memory(self, context: Context[Memories], text: str) -> str:
        action, rest = first_word(text)
        key, value = first_word(rest)
        match action.lower():
            case "" | "list":
                return await context.store.memories.listed(_line, context.limits.tool_result_chars) or "No memories."
            case "set" if key and value:
                if len(key) > MAX_NAME_LENGTH:
                    raise AgentError(f"A key may have {MAX_NAME_LENGTH} characters.")
                return await self.set_memory(context, key, value)
            case "get" if key:
                return await self.get_memory(context, rest if value else key)
            case "delete" if key:
                return await self.delete_memory(context, rest if value else key)
        raise AgentError(f"Usage: {USAGE}")


def _line(memory: Item[str]) -> str:
    return bullet(f"{memory.key}: {memory.value}")


def _missing(key: str) -> AgentError:
    return AgentError(f"There is no memory {key!r}. Keys are exact; search_memory finds the one that you mean.")
