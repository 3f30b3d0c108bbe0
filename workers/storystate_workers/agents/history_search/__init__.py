from collections.abc import Sequence, Set
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from storystate.contracts.prompts import Priority, PromptPart
from storystate.contracts.search import MAX_QUERY_LENGTH
from storystate.storage.tenancy.characters import CharacterFiles
from storystate_workers.engine.agent import Context
from storystate_workers.engine.budget import bullet, listing
from storystate_workers.engine.builtin import BuiltIn, command, tool
from storystate_workers.engine.config import AgentEntry
from storystate_workers.engine.failures import AgentError
from storystate_workers.engine.options import option
from storystate_workers.engine.patterns import REGEX_LITERAL, IsRegex

USAGE = "search WORDS | search /REGEX/"
MOST_HITS = 50
USUAL_RECALL, MOST_RECALL = 4000, 100_000


class Options(Struct):
    recall: Annotated[
        Annotated[int, Meta(ge=0, le=MOST_RECALL)] | None,
        option(
            "Recall",
            "How many characters of old messages that match the player's are put in the prompt unasked. 0 is none.",
            unset=f"{USUAL_RECALL} with a summary, or else 0",
        ),
    ] = None


class HistorySearch(BuiltIn):
    """Finds what was said earlier in the conversation, however far beyond the model's context it lies."""

    name = "studio.history-search"
    options_type = Options
    guidance = (
        "You can see only the latest part of this conversation. When something from earlier matters, such as a "
        "promise, a name or exactly what someone said, use search_history rather than guessing. If it finds "
        "nothing, try other words once, and then admit that you do not remember."
    )

    def __init__(self, entry: AgentEntry, files: CharacterFiles) -> None:
        super().__init__(entry, files)
        try:
            self._recall_up_to(msgspec.convert(entry.config, Options).recall or 0)
        except msgspec.ValidationError:
            fault = f"`recall` of {self.id!r} must be a number of characters, up to {MOST_RECALL:,}. It is ignored."
            self.note_fault("warning", fault)

    def _recall_up_to(self, characters: int) -> None:
        self.looks_back = characters
        self.gives_parts = self.recalls = characters > 0

    def meet(self, agents: Set[str]) -> None:
        """A preset's `agents` are only ids, and give recall too. No config of the first release has a summary."""
        if "studio.summary" in agents and "recall" not in self.entry.config:
            self._recall_up_to(USUAL_RECALL)

    async def parts(self, context: Context[Any], *, explain: bool) -> Sequence[PromptPart]:
        if (text := await context.messages.recall(context.sight, self.looks_back)) is None:
            why = "The story's index is being built, or is too large for the worker's cache."
            return [PromptPart(self.id, "(Nothing is recalled yet.)", "system", None, Priority.RECALL, why=why)]
        why = "These messages are out of the model's sight, and match the user's."
        return [PromptPart(self.id, text, "system", "late", Priority.RECALL, why=why)] if text else []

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
