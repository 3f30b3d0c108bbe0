"""Turning folded text into the words by which it is found. Every search does it here."""

import re

from storystate_workers.lookup.folding import UNSPACED, Span
from storystate_workers.lookup.stemming import DEFAULT_LANGUAGE, plain_form, stem

# The rest of a longer word is left out of its term, since terms are cached.
LONGEST_WORD = 100

# Python's \w leaves out the vowel signs of Indic scripts.
_SPACED_WORD = rf"[\u0900-\u0963\u0966-\u0dff]+|[^\W_{UNSPACED}]+"
_WORD = re.compile(rf"{_SPACED_WORD}|[{UNSPACED}]")
_RUN = re.compile(rf"{_SPACED_WORD}|[{UNSPACED}]+")
# With no dictionary to find words by, each pair of characters is a term, and so is each Han character.
_UNSPACED_TERMS = [re.compile(rf"(?=([{UNSPACED}]{{2}}))"), re.compile("([\u3400-\u9fff\U00020000-\U000323af])")]
_SPACED_TERM = re.compile(_SPACED_WORD)
_SENTENCE_END = re.compile(r"([.!?。؟]+)")
_QUESTION = re.compile(r"[?؟]|^(?:who|whom|whose|what|when|where|which|why|how|did|does|was|were|is|are|has|have) ")


def stems(found: list[str], language: str = DEFAULT_LANGUAGE) -> list[str]:
    return [stem(term, language) for term in found]


def words(folded: str) -> list[str]:
    """All of them and unchanged, as a phrase needs. In an unspaced script each character is one."""
    return _WORD.findall(folded)


def runs(folded: str) -> list[str]:
    """As `words`, but an unspaced script's characters stay together."""
    return _RUN.findall(folded)


def terms(folded: str, language: str = DEFAULT_LANGUAGE) -> list[str]:
    """The words that carry meaning, ready for the stemmer."""
    found = [plain for word in _SPACED_TERM.findall(folded) if (plain := plain_form(word[:LONGEST_WORD], language))]
    if not folded.isascii():
        found += [term for pattern in _UNSPACED_TERMS for term in pattern.findall(folded)]
    return found


def located_stems(folded: str, language: str = DEFAULT_LANGUAGE) -> list[tuple[Span, str]]:
    """Of the terms, in the order of the text."""
    spaced = _SPACED_TERM.finditer(folded)
    found = [(word.span(), plain) for word in spaced if (plain := plain_form(word[0][:LONGEST_WORD], language))]
    if not folded.isascii():
        found += [(term.span(1), term[1]) for pattern in _UNSPACED_TERMS for term in pattern.finditer(folded)]
        found.sort()
    return [(span, stem(term, language)) for span, term in found]


def has_phrase(folded: str, phrase: str) -> bool:
    """Whether it is there as whole words: "ana" is not in "banana"."""
    if phrase not in folded:
        return False
    whole = " ".join(words(phrase))
    return not whole or f" {whole} " in f" {' '.join(words(folded))} "


def is_question(folded: str) -> bool:
    return _QUESTION.search(folded) is not None


def statements_and_questions(folded: str) -> tuple[str, str]:
    if "?" not in folded and "؟" not in folded:
        return folded, ""
    pieces = _SENTENCE_END.split(folded)
    statements: list[str] = []
    questions: list[str] = []
    for sentence, end in zip(pieces[::2], [*pieces[1::2], ""], strict=True):
        (questions if "?" in end or "؟" in end else statements).append(sentence)
    return ". ".join(statements), ". ".join(questions)
