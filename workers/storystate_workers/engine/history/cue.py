"""What the user's new message brings to mind. It is prose, so nothing in it is a search operator."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from storystate.contracts.prompts import Spoken
from storystate_workers.engine.history.dates import dates_in
from storystate_workers.engine.history.query import name_terms
from storystate_workers.lookup.folding import fold
from storystate_workers.lookup.terms import is_question, statements_and_questions, stems, terms

# The user's message is looked for among so many of the last, since replies may follow it.
RECENT_MESSAGES = 5
CONTEXT_MESSAGES = 2
# By the number of the message's own terms. "Why?" means nothing without the messages before it.
CONTEXT_WEIGHTS = (1.0, 0.6, 0.35, 0.15)
# What the statements of a message weigh, if it also asks something.
BESIDE_A_QUESTION = 0.6
# Of a long text, the beginning and the end are read.
FIRST_CHARS, LAST_CHARS = 1000, 3000
MOST_DATES = 8
# With no more stems than this, what a message states only leads up to its question.
SHORT_QUESTION = 10


@dataclass(frozen=True)
class Cue:
    # The weights of the message's own stems, and of those that only the messages before it have.
    own: dict[str, float]
    context: dict[str, float]
    # What may be part of a speaker's name, each with its stem.
    names: dict[str, str]
    dates: list[str]
    is_question: bool
    # As a story's prose does not, even if it ends with a question.
    mostly_asks: bool

    @classmethod
    def of(cls, recent: Sequence[Spoken], language: str) -> Self | None:
        """None if there is nothing to look for."""
        at = max((at for at, each in enumerate(recent) if each.role == "user"), default=None)
        if at is None:
            return None
        text = _ends(recent[at].content)
        folded = fold(text).strip()
        stated, asked = (_stems(each, language) for each in statements_and_questions(folded))
        own = dict.fromkeys(stated, BESIDE_A_QUESTION if asked else 1.0) | dict.fromkeys(asked, 1.0)
        context = {}
        if len(own) < len(CONTEXT_WEIGHTS):
            before = " ".join(_ends(each.content) for each in recent[:at][-CONTEXT_MESSAGES:])
            context = {stem: CONTEXT_WEIGHTS[len(own)] for stem in _stems(fold(before), language) if stem not in own}
        if not (own or context):
            return None
        names = name_terms(text, language)
        stemmed = dict(zip(names, stems(names, language), strict=True))
        asks = is_question(folded)
        mostly_asks = asks and (len(asked) >= len(stated) or len(own) <= SHORT_QUESTION)
        return cls(own, context, stemmed, dates_in(text)[:MOST_DATES], asks, mostly_asks)


def _ends(text: str) -> str:
    return text if len(text) <= FIRST_CHARS + LAST_CHARS else f"{text[:FIRST_CHARS]} {text[-LAST_CHARS:]}"


def _stems(folded: str, language: str) -> list[str]:
    return stems(terms(folded, language), language)
