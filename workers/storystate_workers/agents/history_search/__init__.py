from typing import Annotated, Any

from msgspec import Meta

from storystate.contracts.search import MAX_QUERY_LENGTH
from storystate_workers.engine.agent import Context
from storystate_workers.engine.budget import bullet, listing
from storystate_workers.engine.builtin import BuiltIn, command, tool
from storystate_workers.engine.failures import AgentError
from storystate_workers.engine.patterns import REGEX_LITERAL, IsRegex

USAGE = "search WORDS | search /REGEX/"
MOST_HITS = 50


class HistorySearch(BuiltIn):
    """Finds what was said earlier in the conversation, however far beyond the model's context it lies."""

    name = "studio.history-search"
    guidance = (
        "You can see only the latest part of this conversation. When something from earlier matters, such as a "
        "promise, a name or exactly what someone said, use search_history rather than guessing. If it finds "
        "nothing, try other words once, and then admit that you do not remember."
    )

    @tool
    async def search_history(
        self,
        context: Context[Any],
        query: Annotated[
            str,
            Meta(
                max_length=MAX_QUERY_LENGTH,
                description="Keywords or a whole question, with the names of those involved. "
                "Put it in double quotes to find only that phrase.",
            ),
        ],
        is_regex: IsRegex = False,
        max_results: Annotated[int, Meta(ge=1, description=f"How many messages, up to {MOST_HITS}.")] = 10,
    ) -> str:
        """Search every earlier message of this conversation, including those that you can no longer see.
        Gives excerpts with their date and speaker, the best first.
        """
        found = await context.messages.search(query, min(max_results, MOST_HITS), is_regex=is_regex)
        if not found.total:
            return "No messages match. Try other or fewer words."
        heading = "1 message matches:" if found.total == 1 else f"{found.total:,} messages match:"
        room = context.limits.tool_result_chars - len(heading) - 1
        lines = [bullet(hit.excerpt) for hit in found.hits]
        return f"{heading}\n{listing(lines, room, 'Use more exact words.', found.total)}"

    @command("search", USAGE)
    async def search(self, context: Context[Any], text: str) -> str:
        if not text:
            raise AgentError(f"Usage: {USAGE}")
        if len(text) > MAX_QUERY_LENGTH:
            raise AgentError(f"A query may have {MAX_QUERY_LENGTH:,} characters.")
        return await self.search_history(context, text, is_regex=bool(REGEX_LITERAL.fullmatch(text)))
