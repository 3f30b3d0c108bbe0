"""Which of a character's greetings a chat began with, for `@@is_greeting`."""

import re
from collections.abc import Sequence

from storystate.contracts.prompts import Early
from storystate.macro_syntax import without_comments

# A client may send example dialogue ahead of the greeting.
OPENING_MESSAGES = 10
COMPARED_CHARACTERS = 2000
LEAST_LIKENESS = 0.4

_TURN = re.compile(r"greeting-([0-9]{1,9})")


class Greetings:
    def __init__(self, texts: Sequence[str]) -> None:
        self._words = [_words(without_comments(text)) for text in texts]

    def index_in(self, opening: Sequence[Early]) -> int:
        """0 for a chat without one. A client that sends the greeting has filled in its macros, so likeness decides."""
        if opening and (named := _TURN.fullmatch(opening[0].turn or "")):
            return int(named[1])
        best, most = 0, LEAST_LIKENESS
        for said in (_words(each.message.content) for each in opening if each.message.role == "assistant"):
            for index, written in enumerate(self._words):
                shared = len(said & written)
                if shared and (likeness := shared / (len(said) + len(written) - shared)) > most:
                    best, most = index, likeness
        return best


def _words(text: str) -> set[str]:
    """Scripts without spaces go by character."""
    return set(re.findall(r"[\u2e80-\u9fff]|[^\W\u2e80-\u9fff]+", text[:COMPARED_CHARACTERS].lower()))
