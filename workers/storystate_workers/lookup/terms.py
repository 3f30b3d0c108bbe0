"""Turning folded text into the words by which it is found."""

import re
from importlib.resources import files

from tantivy import Filter, TextAnalyzerBuilder, Tokenizer

from storystate_workers.lookup.folding import UNSPACED, Span

# Python's \w leaves out the vowel signs of Indic scripts.
_SPACED_WORD = rf"[\u0900-\u0963\u0966-\u0dff]+|[^\W_{UNSPACED}]+"
_WORD = re.compile(rf"{_SPACED_WORD}|[{UNSPACED}]")
# With no dictionary to find words by, each pair of characters is a term, and so is each Han character.
_UNSPACED_TERMS = [re.compile(rf"(?=([{UNSPACED}]{{2}}))"), re.compile("([\u3400-\u9fff\U00020000-\U000323af])")]
_SPACED_TERM = re.compile(_SPACED_WORD)
_SENTENCE_END = re.compile(r"([.!?。؟]+)")
_QUESTION = re.compile(r"[?؟]|^(?:who|whom|whose|what|when|where|which|why|how|did|does|was|were|is|are|has|have) ")

_FUNCTION_WORDS = frozenset(files(__package__).joinpath("function_words.txt").read_text().split())
# A stemmer takes "sells" to "sell", but not "sold", and a question with "did" always has the plain form.
_PLAIN_FORMS = {
    form: plain
    for plain, *forms in map(str.split, files(__package__).joinpath("irregular_forms.txt").read_text().splitlines())
    for form in forms
}


def stems(found: list[str]) -> list[str]:
    # An analyzer cannot be shared between threads, and costs little to make.
    stemmer = TextAnalyzerBuilder(Tokenizer.whitespace()).filter(Filter.stemmer("english")).build()
    return stemmer.analyze(" ".join(found))


def words(folded: str) -> list[str]:
    """All of them and unchanged, as a phrase needs. In an unspaced script each character is one."""
    return _WORD.findall(folded)


def terms(folded: str) -> list[str]:
    """The words that carry meaning, ready for the stemmer."""
    found = [_PLAIN_FORMS.get(word, word) for word in _SPACED_TERM.findall(folded) if word not in _FUNCTION_WORDS]
    if not folded.isascii():
        found += [term for pattern in _UNSPACED_TERMS for term in pattern.findall(folded)]
    return found


def located_stems(folded: str) -> list[tuple[Span, str]]:
    """In the order of the text."""
    found = [(word.span(), _PLAIN_FORMS.get(word[0], word[0])) for word in _SPACED_TERM.finditer(folded)]
    if not folded.isascii():
        found += [(term.span(1), term[1]) for pattern in _UNSPACED_TERMS for term in pattern.finditer(folded)]
        found.sort()
    return list(zip((span for span, _ in found), stems([term for _, term in found]), strict=True))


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
