"""The little that is done to macros ahead of a request: the character's name, and text for people to read."""

import re
from collections.abc import Iterator

from storystate.macro_syntax import without_comments

USER = "{{user}}"

_BRACES = re.compile(r"\{\{(?!\{)|\}\}")
_CHARACTER = re.compile(r"\{\{char\}\}|<char>", re.IGNORECASE)


def with_name(text: str, character: str) -> str:
    """Fills in `{{char}}` where no other macro holds it, since a comma or a brace in the name would break that one."""
    text = text.replace("\r\n", "\n").strip()
    # What a macro inserts is never expanded, so such a name has to wait for the request.
    if not set("{}<").isdisjoint(character):
        return text
    return "".join(
        piece if is_macro and not _CHARACTER.fullmatch(piece) else _CHARACTER.sub(lambda _: character, piece)
        for piece, is_macro in _pieces(text)
    )


def as_plain_text(text: str, character: str, user: str = "User") -> str:
    """Names are filled in and comments removed. Other macros stay as they are."""
    return without_comments(text, {"char": character, "user": user, "original": ""}).replace("\r\n", "\n").strip()


def _pieces(text: str) -> Iterator[tuple[str, bool]]:
    """The text cut at its outermost macros, and whether each piece is one of them."""
    opened, spans = [], []
    for braces in _BRACES.finditer(text):
        if braces[0] == "{{":
            opened.append(braces.start())
        elif opened:
            spans.append((opened.pop(), braces.end()))
    done = 0
    for start, end in sorted(spans):
        if start >= done:
            yield text[done:start], False
            yield text[start:end], True
            done = end
    yield text[done:], False
