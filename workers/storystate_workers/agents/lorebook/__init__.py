import asyncio
from collections.abc import Sequence

import msgspec
from msgspec import Struct

from storystate.cards import read_greetings
from storystate.contracts.characters import CONFIG_FILE, Diagnostic
from storystate.contracts.jobs import Caller
from storystate.contracts.prompts import PromptPart
from storystate.macro_syntax import without_comments
from storystate.storage.tenancy.characters import CharacterFiles
from storystate_workers.agents.lorebook.activation import Activation
from storystate_workers.agents.lorebook.book import Book, parse_book
from storystate_workers.agents.lorebook.checking import warnings_for
from storystate_workers.agents.lorebook.entries import Entry, Options
from storystate_workers.agents.lorebook.greetings import OPENING_MESSAGES, Greetings
from storystate_workers.agents.lorebook.patterns import BookPatterns
from storystate_workers.agents.lorebook.placing import placed, source_of
from storystate_workers.agents.lorebook.rules import Situation
from storystate_workers.agents.lorebook.scanning import Scanner
from storystate_workers.agents.lorebook.timers import Timer, Timers, advanced, started
from storystate_workers.engine.agent import Context
from storystate_workers.engine.builtin import BuiltIn
from storystate_workers.engine.config import AgentEntry
from storystate_workers.engine.context_file import ContextFile
from storystate_workers.engine.parts import Value
from storystate_workers.engine.sandboxing import TenantSandbox
from storystate_workers.engine.services import Services
from storystate_workers.engine.store import TypedStore

MOST_COUNTED_MESSAGES = 2000


class Tally(Struct, frozen=True):
    messages: int = 0
    replies: int = 0


class LoreStore(TypedStore):
    timers = Value[Timers](dict[str, Timer], {})
    # So that counting the character's messages reads only the new ones.
    tally = Value[Tally](Tally, Tally(), derived=True)


class Lorebook(BuiltIn):
    """Puts a lorebook's entries in the prompt when the last messages mention their keys, as SillyTavern does."""

    name = "studio.lorebook"
    store_type = LoreStore
    options_type = Options
    reads_file = True
    follows_users = False
    composable = True
    gives_parts = True
    guidance = "Notes about the world appear in this prompt when the story touches them. Treat them as fact."

    def __init__(self, entry: AgentEntry, files: CharacterFiles) -> None:
        super().__init__(entry, files)
        self._file = ContextFile(entry, files, parse_book)
        self._greetings: Greetings | None = None

    async def check(self, services: Services, caller: Caller) -> list[Diagnostic]:
        try:
            msgspec.convert(self.entry.config, Options)
        except msgspec.ValidationError as error:
            return [Diagnostic(CONFIG_FILE, None, "error", f"The entry {self.id!r} is wrong: {error}.")]
        if self.entry.scope == "user":
            fault = f"{self.id!r} counts the messages of one conversation, so it cannot have the scope `user`."
            return [Diagnostic(CONFIG_FILE, None, "error", fault)]
        if faults := await self._file.check(caller):
            return faults
        book = await self._file.read(caller)
        warnings = await warnings_for(book, self._options(book), TenantSandbox(services, caller))
        return [Diagnostic(self._file.path, None, "warning", warning) for warning in warnings]

    async def parts(self, context: Context[LoreStore], *, explain: bool) -> Sequence[PromptPart]:
        book = await self._file.read(context.caller)
        options = self._options(book)
        timers = await context.store.timers.get() if book.timed else {}
        now = await context.messages.count() if book.counts_messages else 0
        situation = Situation(
            options,
            messages=now,
            replies=await _replies(context, now) if book.counts_replies else 0,
            greeting=await self._greeting(context) if book.asks_greeting else 0,
            timers=advanced(timers, book.timed, now),
        )
        scanner = Scanner(book, options, context.macros, BookPatterns(context).match)
        depth = max(options.scan_depth, book.deepest_scan)
        await scanner.scan_messages(await context.messages.recent(depth) if depth else ())
        activation = Activation(book, situation, scanner, context.macros, context.chance)
        active = await activation.run()
        if (running := started(situation.timers, (each.entry for each in active), now)) != timers:
            await context.store.timers.set(running)
        parts = placed(self.id, active, situation)
        if explain:
            shown = {each.entry for each in active if each.text}
            parts += await asyncio.to_thread(self._left_out, book, shown, activation)
        return parts

    async def _greeting(self, context: Context[LoreStore]) -> int:
        if self._greetings is None:
            self._greetings = await asyncio.to_thread(Greetings, await read_greetings(self.files))
        return self._greetings.index_in(await context.messages.first(OPENING_MESSAGES))

    def _options(self, book: Book) -> Options:
        return msgspec.convert(book.options | self.entry.config, Options)

    def _left_out(self, book: Book, shown: set[Entry], activation: Activation) -> list[PromptPart]:
        return [
            PromptPart(
                source_of(self.id, entry),
                without_comments(entry.content),
                entry.role,
                None,
                why=activation.why_not(entry),
            )
            for entry in book.entries
            if entry not in shown
        ]


async def _replies(context: Context[LoreStore], now: int) -> int:
    """How many of the chat's messages are the character's. Of those that are not at hand, every second is."""
    tally = await context.store.tally.get()
    if tally.messages > now:
        tally = Tally()
    unseen = now - tally.messages
    new = await context.messages.recent(min(unseen, MOST_COUNTED_MESSAGES)) if unseen else []
    replies = tally.replies + sum(message.role == "assistant" for message in new) + (unseen - len(new)) // 2
    await context.store.tally.set(Tally(now, replies))
    return replies
