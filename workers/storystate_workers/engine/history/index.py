"""A full-text index of one branch, in memory. Its methods block, and one may run at a time."""

import math
import time
from bisect import bisect_left
from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple

from tantivy import Document, Index, Occur, Query, Schema, SchemaBuilder, Searcher

from storystate.contracts.messages import Message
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

MOST_INDEXED_CHARS = 1_000_000
REACH = 2
MOST_LENT_TERMS = 150
# Hits are fetched beyond the limit, so that equal scores can be put newest first.
TIES = 200
WRITER_HEAP_BYTES = 15_000_000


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
    for field in ("speaker", "only_asks", "asked", "near", "far"):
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
        self._order = sorted(self._messages)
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
        positions = searcher.fast_field_values("position", [address for _, address in found.hits])
        scores = (round(score, 4) for score, _ in found.hits)
        ranked = sorted(zip(scores, (int(position or 0) for position in positions), strict=True), reverse=True)
        total: int = found.count  # type: ignore[attr-defined]
        return [self._messages[position] for _, position in ranked[:limit]], total

    def _place(self, position: int, message: Message | None) -> bool:
        # A message without text, such as one that only calls a tool, must not part a question from its answer.
        message = message if message and message.content else None
        earlier = self._messages.pop(position, None)
        if earlier:
            self.characters -= len(earlier.content)
        if message:
            self._messages[position] = message
            self.characters += len(message.content)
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
        document.add_text("text", " ".join(own.terms))
        document.add_text("only_asks", " ".join(own.only_asks))
        document.add_text("asked", " ".join(around[-1].asks[-MOST_LENT_TERMS:] if -1 in around else ()))
        document.add_text("near", lent(1))
        document.add_text("far", lent(2))
        return document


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
