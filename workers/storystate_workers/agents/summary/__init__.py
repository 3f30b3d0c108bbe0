from collections.abc import Sequence

import msgspec

from storystate.contracts.prompts import Priority, PromptPart
from storystate.layout import NO_ROOM, size_of
from storystate.storage.tenancy.characters import CharacterFiles
from storystate_workers.agents.summary.rules import Options, text_of
from storystate_workers.engine.agent import Context
from storystate_workers.engine.builtin import BuiltIn
from storystate_workers.engine.config import AgentEntry
from storystate_workers.engine.outline_store import OutlineStore

IN_SIGHT = "The model sees these messages themselves."
OVER_BUDGET = "The summary is over its budget until older chapters have been condensed."


class Summary(BuiltIn):
    """Sums the story up in chapters, in the background, and gives the model those whose messages it no longer sees."""

    name = "studio.summary"
    store_type = OutlineStore
    options_type = Options
    follows_users = False
    gives_parts = True
    guidance = "When this prompt sums up the story so far, treat that as what has happened, and stay true to it."

    def __init__(self, entry: AgentEntry, files: CharacterFiles) -> None:
        super().__init__(entry, files)
        self.options = Options()
        try:
            self.options = msgspec.convert(entry.config, Options)
        except msgspec.ValidationError as error:
            self.note_fault("error", f"The entry {self.id!r} is wrong: {error}.")
        if entry.scope == "user":
            self.note_fault(
                "error", f"{self.id!r} tells of one conversation's messages, so it cannot have the scope `user`."
            )
        self.looks_back = self.options.budget

    async def parts(self, context: Context[OutlineStore], *, explain: bool) -> Sequence[PromptPart]:
        sight = context.sight
        if not (sight.first or explain):
            return []
        placed = await context.store.chapters(context.revised_messages)
        texts = [chapter.text for chapter, stretch in placed if stretch.first < sight.first]
        left_out = [(chapter.text, IN_SIGHT) for chapter, _ in placed[len(texts) :]]
        while texts and len(text_of(texts)) > self.options.budget:
            left_out.append((texts.pop(0), OVER_BUDGET))
        while texts and sight.room is not None and size_of(text_of(texts)) - size_of("") > sight.room:
            left_out.append((texts.pop(0), NO_ROOM))
        why = "These chapters tell of messages that the model no longer sees."
        parts = [PromptPart(self.id, text_of(texts), "system", "after", Priority.SUMMARY, why=why)] if texts else []
        if explain:
            parts += (PromptPart(self.id, text, "system", None, Priority.SUMMARY, why=why) for text, why in left_out)
        return parts
