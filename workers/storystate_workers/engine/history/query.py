"""What a query asks for."""

import re
from dataclasses import dataclass
from typing import Self

from storystate_workers.engine.failures import AgentError
from storystate_workers.lookup.folding import fold
from storystate_workers.lookup.stemming import DEFAULT_LANGUAGE
from storystate_workers.lookup.terms import is_question, stems, terms, words

MOST_STEMS = 64


@dataclass(frozen=True)
class Wanted:
    # Folded.
    phrase: str
    words: list[str]
    # Empty if only the phrase will do.
    stems: list[str]
    # What may be part of a speaker's name.
    names: list[str]
    is_question: bool

    @classmethod
    def of(cls, query: str, language: str = DEFAULT_LANGUAGE) -> Self:
        folded = fold(query).strip()
        quoted = re.fullmatch(r'"([^"]*)"', folded)
        phrase = quoted[1].strip() if quoted else folded
        if not phrase:
            raise AgentError("The query is empty. Give some words or a question.")
        if quoted:
            return cls(phrase, words(phrase), [], [], False)
        different = list(dict.fromkeys(stems(terms(phrase, language), language)))[:MOST_STEMS]
        return cls(phrase, words(phrase), different, name_terms(query, language)[:MOST_STEMS], is_question(phrase))


def name_terms(text: str, language: str = DEFAULT_LANGUAGE) -> list[str]:
    """Unstemmed. A word such as "will" counts only with a capital, and "the" never."""
    capitalised = [word.lower() for word in re.findall(r"\b[A-Z][a-z]+", text) if word != "The"]
    return list(dict.fromkeys(terms(fold(text), language) + capitalised))
