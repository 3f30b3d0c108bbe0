"""What a language says of one folded word: its stem, and whether it carries meaning."""

import re
import unicodedata
from functools import lru_cache
from importlib.resources import files

from Stemmer import Stemmer
from tantivy import Filter, TextAnalyzerBuilder, Tokenizer

DEFAULT_LANGUAGE = "en"
KEPT_WORDS = 20_000

# A word in one of these scripts is in the story's language if that is listed, and else in the first.
_WRITTEN_IN = {
    "CYRILLIC": ("ru", "sr"),
    "GREEK": ("el",),
    "ARABIC": ("ar", "fa"),
    "DEVANAGARI": ("hi", "ne"),
    "TAMIL": ("ta",),
    "ARMENIAN": ("hy",),
}
_LATIN = frozenset("ca cs da de en eo es et eu fi fr ga hu id it lt nl no pl pt ro sr st sv tr".split())  # noqa: SIM905
_CLOSE_TO = {"nb": "no", "nn": "no", "hr": "sr", "bs": "sr", "ms": "id", "sk": "cs"}
# Words are folded first, so that a query needs no accents. These are the endings that a stemmer knows only with them.
_ACCENTED_ENDINGS = {
    "ru": [("(?<=[аеиоуыэюя])и(?=(те|ся|тесь)?$|ш)", "й")],
    "fr": [("e(?=es?$)", "é"), ("e(?=rent$)|(?<=i)e(?=res?$)", "è")],
    "es": [("(?<=...)i(?=a[ns]?$|amos$)", "í"), ("(?<=..)ios?$", "ió")],
    "pt": [("[oa]es$", "ao")],
    "pl": [("ow$", "ów")],
}
# The languages whose function words tantivy knows.
_LISTED = {
    "da": "danish",
    "de": "german",
    "es": "spanish",
    "fi": "finnish",
    "fr": "french",
    "hu": "hungarian",
    "it": "italian",
    "nl": "dutch",
    "no": "norwegian",
    "pt": "portuguese",
    "ru": "russian",
    "sv": "swedish",
}
_FUNCTION_WORDS = frozenset(files(__package__).joinpath("function_words.txt").read_text().split())
# A stemmer takes "sells" to "sell", but not "sold", and a question with "did" always has the plain form.
_PLAIN_FORMS = {
    form: plain
    for plain, *forms in map(str.split, files(__package__).joinpath("irregular_forms.txt").read_text().splitlines())
    for form in forms
}


def primary(language: str) -> str:
    """`pt` of the BCP 47 tag `pt-BR`."""
    return language.partition("-")[0].lower()


@lru_cache(KEPT_WORDS)
def stem(word: str, language: str) -> str:
    if (own := _language_of(word, language)) is None:
        return word
    for ending, accented in _ACCENTED_ENDINGS.get(own, ()):
        word = re.sub(ending, accented, word)
    # A stemmer cannot be shared between threads, and costs little to make.
    return str(Stemmer(own, 0).stemWord(word)) or word


@lru_cache(KEPT_WORDS)
def plain_form(word: str, language: str) -> str | None:
    """None for a function word, such as "the"."""
    own = _language_of(word, language)
    if own == "en":
        return None if word in _FUNCTION_WORDS else _PLAIN_FORMS.get(word, word)
    if own in _LISTED:
        analyzer = TextAnalyzerBuilder(Tokenizer.raw()).filter(Filter.stopword(_LISTED[own])).build()
        return word if analyzer.analyze(word) else None
    return word


def _language_of(word: str, language: str) -> str | None:
    """A story mixes scripts, and most name no language, so the script decides first."""
    story = _CLOSE_TO.get(primary(language), primary(language))
    script = "LATIN" if word[0].isascii() else unicodedata.name(word[0], "").partition(" ")[0]
    if script == "LATIN":
        return story if story in _LATIN else "en"
    if known := _WRITTEN_IN.get(script):
        return story if story in known else known[0]
    return None
