"""A full-text index of one branch, in memory. Its methods block, and one may run at a time."""

import math
import time
from bisect import bisect_left, insort
from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple

from tantivy import DocAddress, Document, FieldType, Index, Occur, Query, Schema, SchemaBuilder, Searcher

from storystate.contracts.messages import Message
from storystate_workers.engine.history.cue import Cue
from storystate_workers.engine.history.dates import terms_of_date
from storystate_workers.engine.history.query import Wanted, name_terms
from storystate_workers.lookup.folding import fold
from storystate_workers.lookup.stemming import DEFAULT_LANGUAGE
from storystate_workers.lookup.terms import statements_and_questions, stems, terms, words

# What a term is worth to a message, as a share of its rarity. In the message's own text it is scored by BM25,
# which gives about 1. The reply to a question seldom repeats its words, so those count for the reply.
ASKED = 0.9
ONLY_ASKING = 0.6
NEAR = 0.45
FAR = 0.25
# A term counts in full where it is worth most, and this much everywhere else.
ECHO = 0.3
SPEAKER = 1.0
# More than any number of terms can score.
EXACT_PHRASE = 2000.0
# In recall, a speaker's name in a text counts for less: it is mostly someone else who greets them.
ADDRESSED = 0.4
# A message that scores less than this share of the best is not recalled.
WEAKEST = 0.12
# Recall asks for the rarest stems only, and for no more once so many messages hold them. That bounds its cost.
MOST_OWN_STEMS, MOST_CONTEXT_STEMS = 24, 8
MOST_HOLDERS = 2000

MOST_INDEXED_CHARS = 1_000_000
REACH = 2
MOST_LENT_TERMS = 150
# Hits are fetched beyond the limit, so that equal scores can be put newest first.
TIES = 200
WRITER_HEAP_BYTES = 15_000_000


class Hit(NamedTuple):
    message: Message
    # Neighbours' ranks differ by one.
    rank: int


class Recalled(NamedTuple):
    # The best first.
    hits: list[Hit]
    # The stems that found them, the rarest first.
    stems: list[str]


class _Analysis(NamedTuple):
    words: str
    terms: list[str]
    # The terms of its questions, and those of them that no statement has.
    asks: list[str]
    only_asks: set[str]


def _schema() -> Schema:
    builder = SchemaBuilder()
    builder.add_unsigned_field("position", indexed=True, fast=True)
    builder.add_text_field("words", tokenizer_name="whitespace")
    builder.add_text_field("text", tokenizer_name="whitespace", index_option="freq")
    for field in ("speaker", "date", "only_asks", "asked", "near", "far"):
        builder.add_text_field(field, tokenizer_name="whitespace", index_option="basic")
    return builder.build()


_SCHEMA = _schema()


class BranchIndex:
    def __init__(self, language: str = DEFAULT_LANGUAGE) -> None:
        self.language = language
        self.characters = 0
        self._messages: dict[int, Message] = {}
        self._order: list[int] = []
        self._index = Index(_SCHEMA)
        self._index.config_reader("manual")

    def __len__(self) -> int:
        return len(self._order)

    def newest_first(self) -> list[Message]:
        return [self._messages[position] for position in reversed(self._order)]

    def update(self, placements: Mapping[int, Message | None]) -> int:
        """Returns how many messages had to be indexed: those that changed, and their neighbours."""
        changed = [position for position, message in placements.items() if self._place(position, message)]
        if not changed:
            return 0
        ranks = (bisect_left(self._order, position) for position in changed)
        stale = sorted({near for rank in ranks for near in self._ranks_around(rank)})
        analysis = lru_cache(2 * REACH + 1)(self._analyse)
        # A writer holds threads and a large buffer, so none is kept between updates.
        with self._index.writer(WRITER_HEAP_BYTES, 1) as writer:
            replaced = [*changed, *(self._order[rank] for rank in stale)]
            writer.delete_documents_by_query(Query.term_set_query(_SCHEMA, "position", replaced))
            for rank in stale:
                around = {near - rank: analysis(near) for near in self._ranks_around(rank)}
                writer.add_document(self._document(self._order[rank], around))
                # Hands the GIL to the event loop, which would otherwise wait 5 ms for it after every system call.
                time.sleep(0)
        self._index.reload()
        return len(stale)

    def search(self, wanted: Wanted, limit: int) -> tuple[list[Message], int]:
        """The best messages, and how many match."""
        searcher = self._index.searcher()
        found = searcher.search(_query(wanted, searcher), limit + TIES)
        total: int = found.count  # type: ignore[attr-defined]
        return [self._messages[position] for _, position in _ranked(searcher, found.hits)[:limit]], total

    def recall(self, cue: Cue, before: float, limit: int) -> Recalled:
        """Among the messages ahead of the position `before`. A match's neighbours match too, more weakly."""
        searcher = self._index.searcher()
        weights = _rarest(cue, searcher)
        found = searcher.search(_recall_query(cue, weights, before, searcher), limit, count=False)
        ranked = _ranked(searcher, found.hits)
        strong = [position for score, position in ranked if score >= WEAKEST * ranked[0][0]]
        return Recalled([Hit(self._messages[each], bisect_left(self._order, each)) for each in strong], [*weights])

    def _place(self, position: int, message: Message | None) -> bool:
        # A message without text, such as one that only calls a tool, must not part a question from its answer.
        message = message if message and message.content else None
        earlier = self._messages.pop(position, None)
        if earlier:
            self.characters -= len(earlier.content)
        if message:
            self._messages[position] = message
            self.characters += len(message.content)
        if message and not earlier:
            insort(self._order, position)
        elif earlier and not message:
            del self._order[bisect_left(self._order, position)]
        return message != earlier

    def _ranks_around(self, rank: int) -> range:
        return range(max(0, rank - REACH), min(len(self._order), rank + REACH + 1))

    def _analyse(self, rank: int) -> _Analysis:
        folded = fold(self._messages[self._order[rank]].content[:MOST_INDEXED_CHARS])
        statements, questions = statements_and_questions(folded)
        states, asks = (stems(terms(each, self.language), self.language) for each in (statements, questions))
        return _Analysis(" ".join(words(folded)), states + asks, asks, set(asks).difference(states))

    def _document(self, position: int, around: dict[int, _Analysis]) -> Document:
        """`around` is by distance from the message."""

        def lent(distance: int) -> str:
            before = around[-distance].terms[-MOST_LENT_TERMS:] if -distance in around else []
            after = around[distance].terms[:MOST_LENT_TERMS] if distance in around else []
            return " ".join(before + after)

        own, document = around[0], Document()
        document.add_unsigned("position", position)
        document.add_text("words", own.words)
        document.add_text("speaker", " ".join(name_terms(self._messages[position].name or "", self.language)))
        document.add_text("date", " ".join(terms_of_date(self._messages[position].time.date())))
        document.add_text("text", " ".join(own.terms))
        document.add_text("only_asks", " ".join(own.only_asks))
        document.add_text("asked", " ".join(around[-1].asks[-MOST_LENT_TERMS:] if -1 in around else ()))
        document.add_text("near", lent(1))
        document.add_text("far", lent(2))
        return document


def _ranked(searcher: Searcher, hits: list[tuple[float, DocAddress]]) -> list[tuple[float, int]]:
    """Scores with their positions: the best first, and the newest among equals."""
    positions = searcher.fast_field_values("position", [address for _, address in hits])
    scores = (round(score, 4) for score, _ in hits)
    return sorted(zip(scores, (int(position or 0) for position in positions), strict=True), reverse=True)


def _rarest(cue: Cue, searcher: Searcher) -> dict[str, float]:
    """The stems to ask for, with their weights."""
    chosen, total = dict[str, float](), 0
    for weights, most in ((cue.own, MOST_OWN_STEMS), (cue.context, MOST_CONTEXT_STEMS)):
        held = sorted((holders, stem) for stem in weights if (holders := searcher.doc_freq("text", stem)))
        for holders, stem in held[:most]:
            if chosen and total + holders > MOST_HOLDERS:
                break
            chosen[stem], total = weights[stem], total + holders
        if not chosen and len(cue.own) > 1:
            # The message has a subject of its own, and that is new.
            break
    return chosen


def _recall_query(cue: Cue, weights: dict[str, float], before: float, searcher: Searcher) -> Query:
    """A speaker or a year changes a message's rank, but does not make it a match."""
    speakers = [name for name in cue.names if searcher.doc_freq("speaker", name)]
    addressed = {cue.names[name] for name in speakers}
    matching = [
        Query.boost_query(
            _evidence(stem, _rarity(searcher, "text", stem), cue.is_question),
            weight * ADDRESSED if stem in addressed else weight,
        )
        for stem, weight in weights.items()
    ]
    scoring = [_worth("speaker", name, SPEAKER * _rarity(searcher, "speaker", name)) for name in speakers]
    for term in cue.dates:
        (scoring if term.startswith("y") else matching).append(_worth("date", term, _rarity(searcher, "date", term)))
    clauses = [(Occur.Must, Query.boolean_query([(Occur.Should, query) for query in matching]))]
    if before < math.inf:
        in_sight = Query.range_query(_SCHEMA, "position", FieldType.Unsigned, int(before), use_inverted_index=True)
        clauses.append((Occur.MustNot, in_sight))
    return Query.boolean_query([*clauses, *((Occur.Should, query) for query in scoring)])


def _query(wanted: Wanted, searcher: Searcher) -> Query:
    """Neighbours change a message's rank, but make it a match only as the reply to a question."""
    phrase = _phrase(wanted.words)
    matching = [phrase, _any_of("text", wanted.stems), _any_of("speaker", wanted.names)]
    if wanted.is_question:
        matching.append(_any_of("asked", wanted.stems))
    scoring = [
        Query.const_score_query(phrase, EXACT_PHRASE),
        *(_evidence(stem, _rarity(searcher, "text", stem), wanted.is_question) for stem in wanted.stems),
        *(_worth("speaker", name, SPEAKER * _rarity(searcher, "speaker", name)) for name in wanted.names),
    ]
    matches = Query.const_score_query(Query.boolean_query([(Occur.Should, query) for query in matching]), 0)
    return Query.boolean_query([(Occur.Must, matches), *((Occur.Should, query) for query in scoring)])


def _evidence(stem: str, rarity: float, for_question: bool) -> Query:
    own = Query.term_query(_SCHEMA, "text", stem, "freq")
    places = [_worth("near", stem, NEAR * rarity), _worth("far", stem, FAR * rarity)]
    if for_question:
        asking = _worth("only_asks", stem, 0)
        places += [
            Query.boolean_query([(Occur.Must, own), (Occur.MustNot, asking)]),
            Query.boolean_query([(Occur.Must, Query.boost_query(own, ONLY_ASKING)), (Occur.Must, asking)]),
            _worth("asked", stem, ASKED * rarity),
        ]
    else:
        places.append(own)
    return Query.disjunction_max_query(places, ECHO)


def _phrase(phrase: list[str]) -> Query:
    return Query.phrase_query(_SCHEMA, "words", [*phrase]) if len(phrase) > 1 else _any_of("words", phrase)


def _any_of(field: str, wanted: list[str]) -> Query:
    return Query.term_set_query(_SCHEMA, field, wanted) if wanted else Query.empty_query()


def _worth(field: str, term: str, score: float) -> Query:
    return Query.const_score_query(Query.term_query(_SCHEMA, field, term, "basic"), score)


def _rarity(searcher: Searcher, field: str, term: str) -> float:
    """BM25's inverse document frequency. The count of holders includes replaced messages until segments merge."""
    holders = min(searcher.doc_freq(field, term), searcher.num_docs)
    return math.log(1 + (searcher.num_docs - holders + 0.5) / (holders + 0.5))
