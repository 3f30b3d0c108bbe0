"""Finding messages on one branch, and cutting excerpts from them."""

import asyncio
from collections.abc import Callable, Iterator, Set
from functools import partial
from typing import NamedTuple, TypeVar

from storystate.contracts.messages import Message
from storystate.contracts.prompts import Early, Spoken, Unrecorded
from storystate.contracts.search import SearchHit, SearchResults
from storystate.layout import MESSAGE_BYTES
from storystate.storage.state.conversation import Conversation
from storystate.storage.state.messages import BRANCH, Messages
from storystate.storage.state.turns import mark_of
from storystate_workers.engine.failures import AgentError
from storystate_workers.engine.history.cue import RECENT_MESSAGES, Cue
from storystate_workers.engine.history.index import MOST_INDEXED_CHARS, BranchIndex, Hit
from storystate_workers.engine.history.indexes import indexes
from storystate_workers.engine.history.locating import best_stretch, cluster
from storystate_workers.engine.history.passages import SPEAKER_CHARS, passages
from storystate_workers.engine.history.query import Wanted
from storystate_workers.engine.patterns import SandboxedPatterns
from storystate_workers.engine.sandboxing import TenantSandbox
from storystate_workers.engine.services import Services
from storystate_workers.lookup.excerpts import around, quoted
from storystate_workers.lookup.folding import FoldedText, Span, fold
from storystate_workers.lookup.stemming import DEFAULT_LANGUAGE

EXCERPT_CHARS = 300
# Two people may well say "Yes." twice. A longer message that is said again is a repeat.
SHORTEST_REPEAT = 16
# A provider can cache nothing of what is recalled, so in a small window only a question gets the whole budget.
UNASKED_SHARE, LEAST_UNASKED_BYTES = 1 / 14, 800
# Recall looks at more matches than usually fit, since some are short or in the prompt already.
FEWEST_HITS, MOST_HITS, CHARS_PER_HIT = 40, 400, 80

T = TypeVar("T")
Found = tuple[list[SearchHit], int]


class Sight(NamedTuple):
    """How much of the branch the model sees in the prompt that is being made."""

    # The position of the first message that it sees. With 0 that is the branch's first, and with infinity it sees none.
    first: float = 0
    # A message of the user's that may quote others, as one does that holds a whole chat.
    quoted: str = ""
    # The bytes that one agent may use to tell of the rest. None if the window is not known.
    room: int | None = None
    # The marks of the messages that it sees.
    marks: Set[str | None] = frozenset()
    # The bytes that the whole prompt may have.
    whole_room: int | None = None


class BranchMessages:
    """The messages up to the turn that was chosen in the conversation, and no other branch's."""

    def __init__(
        self,
        services: Services,
        conversation: Conversation,
        unrecorded: Unrecorded | None = None,
        language: str = DEFAULT_LANGUAGE,
    ) -> None:
        self._services = services
        self._conversation = conversation
        self._unrecorded = unrecorded or Unrecorded()
        self._language = language

    async def recent(self, count: int) -> list[Spoken]:
        """The oldest first. During a reply they end with the message that it answers."""
        new = self._unrecorded
        if count <= len(new.last) or new.added > len(new.last):
            return new.last[max(0, len(new.last) - count) :]
        found, _ = await Messages(self._conversation).page(None, count - len(new.last) + len(new.dropped), reverse=True)
        recorded = [
            Spoken(each.role, each.name, new.reworded.get(each.id) or each.content)
            for each in reversed(found)
            if each.id not in new.dropped
        ]
        return [*recorded, *new.last][-count:]

    async def first(self, count: int) -> list[Early]:
        new = self._unrecorded
        found, _ = await Messages(self._conversation).page(None, count)
        kept = [
            Early(Spoken(each.role, each.name, each.content), each.turn) for each in found if each.id not in new.dropped
        ]
        return [*kept, *map(Early, new.last if new.added == len(new.last) else ())][:count]

    async def count(self) -> int:
        return await self._conversation.state.count(BRANCH) + self._unrecorded.added - len(self._unrecorded.dropped)

    async def search(self, query: str, limit: int, *, is_regex: bool = False) -> SearchResults:
        found = await (self._by_regex if is_regex else self._by_words)(query, limit)
        return SearchResults(self._conversation.turn_id, *found)

    async def cue(self) -> Cue | None:
        return Cue.of(await self.recent(RECENT_MESSAGES), self._language)

    async def recall(self, sight: Sight, characters: int) -> str | None:
        """Passages that are out of sight and match the user's message. None while the index is being built."""
        if not sight.first or (cue := await self.cue()) is None:
            return ""
        outdated = {*self._unrecorded.dropped, *self._unrecorded.reworded}
        read = partial(_recall, cue, sight, outdated, characters)
        kept = await self._services.shared(indexes)
        return await kept.use_if_ready(self._conversation, read, self._language, sight.first)

    async def _by_words(self, query: str, limit: int) -> Found:
        return await self._read_index(partial(_find_words, Wanted.of(query, self._language), limit))

    async def _by_regex(self, regex: str, limit: int) -> Found:
        if not regex:
            raise AgentError("The query is empty. Give a regular expression.")
        messages = await self._read_index(BranchIndex.newest_first)
        patterns = SandboxedPatterns(TenantSandbox(self._services, self._conversation.caller))
        found = await patterns.find(regex, [message.content for message in messages], 1)
        hits = await asyncio.to_thread(lambda: [_hit(messages[each.index], each.spans[0]) for each in found[:limit]])
        return hits, len(found)

    async def _read_index(self, read: Callable[[BranchIndex], T]) -> T:
        return await (await self._services.shared(indexes)).use(self._conversation, read, self._language)


def _recall(cue: Cue, sight: Sight, outdated: Set[str], characters: int, index: BranchIndex) -> str:
    hits, stems = index.recall(cue, sight.first, min(MOST_HITS, FEWEST_HITS + characters // CHARS_PER_HIT))
    room = None if sight.room is None else sight.room - MESSAGE_BYTES
    if room is not None and sight.whole_room and not cue.mostly_asks:
        room = min(room, max(LEAST_UNASKED_BYTES, int(sight.whole_room * UNASKED_SHARE)))
    locate = partial(best_stretch, stems=stems, language=index.language)
    return passages(_unseen(hits, sight, outdated), characters, room, locate)


def _unseen(hits: list[Hit], sight: Sight, outdated: Set[str]) -> Iterator[Hit]:
    marks = set[str | None]()
    for hit in hits:
        message = hit.message
        if message.role == "tool" or message.hidden or message.id in outdated:
            continue
        if message.content.strip() in sight.quoted:
            continue
        if len(message.content) >= SHORTEST_REPEAT and (mark := mark_of(message.role, message.content)):
            if mark in sight.marks or mark in marks:
                continue
            marks.add(mark)
        yield hit


def _find_words(wanted: Wanted, limit: int, index: BranchIndex) -> Found:
    messages, total = index.search(wanted, limit)
    if not total and " " not in wanted.phrase:
        # The index knows only whole words. This finds part of one, a symbol or an emoji.
        messages = [message for message in index.newest_first() if _has_fragment(message, wanted.phrase)]
        messages, total = messages[:limit], len(messages)
    return [_hit(message, _best_match(message.content, wanted, index.language)) for message in messages], total


def _has_fragment(message: Message, fragment: str) -> bool:
    text = message.content[:MOST_INDEXED_CHARS]
    return fragment in (text.lower() if text.isascii() else fold(text))


def _best_match(content: str, wanted: Wanted, language: str) -> Span:
    """The phrase, or else the stretch that has the most different terms."""
    if len(content) <= EXCERPT_CHARS:
        return 0, 0
    text = FoldedText(content[:MOST_INDEXED_CHARS])
    if len(wanted.words) > 1 and (phrase := next(text.find(wanted.phrase), None)):
        return phrase
    return cluster(text, set(wanted.stems), language) or next(text.find(wanted.phrase), (0, 0))


def _hit(message: Message, match: Span) -> SearchHit:
    speaker = (message.name or message.role)[:SPEAKER_CHARS]
    text = quoted(message.content, around(message.content, match, EXCERPT_CHARS))
    excerpt = " ".join(f"[{message.time.date()}] {speaker}: {text}".split())
    return SearchHit(message.id, message.role, message.name, message.turn, message.time, excerpt)
