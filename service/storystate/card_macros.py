"""The little that is done to macros ahead of a request: the character's name, and text for people to read."""

import re
from collections.abc import Iterator

USER = "{{user}}"

_BRACES = re.compile(r"\{\{(?!\{)|\}\}")
_HIDDEN = re.compile(r"\{\{\s*(?://|comment:|hidden_key:|original\s*\}\})", re.IGNORECASE)
_CHARACTER = re.compile(r"\{\{char\}\}|<char>", re.IGNORECASE)
_NAMES = re.compile(r"(\{\{user\}\}|<user>)|\{\{char\}\}|<char>|<bot>", re.IGNORECASE)


def with_name(text: str, character: str) -> str:
    """Fills in `{{char}}` where no other macro holds it, since a comma or a brace in the name would break that one."""
    text = text.replace("\r\n", "\n").strip()
    # What a macro inserts is never expanded, so such a name has to wait for the request.
    if not set("{}<").isdisjoint(character):
        return text
    return "".join(
        piece if is_macro and not _CHARACTER.fullmatch(piece) else _CHARACTER.sub(lambda _: character, piece)
        for piece, is_macro in _pieces(text, _macros(text))
    )


def as_plain_text(text: str, character: str, user: str = "User") -> str:
    """Names are filled in and comments removed. Other macros stay as they are."""
    hidden = [span for span in _macros(text) if _HIDDEN.match(text, span[0])]
    shown = "".join(piece for piece, is_hidden in _pieces(text, hidden) if not is_hidden)
    return _NAMES.sub(lambda found: user if found[1] else character, shown).replace("\r\n", "\n").strip()


def _macros(text: str) -> list[tuple[int, int]]:
    """Where each begins and ends, an outer one before those inside it."""
    opened, spans = [], []
    for braces in _BRACES.finditer(text):
        if braces[0] == "{{":
            opened.append(braces.start())
        elif opened:
            spans.append((opened.pop(), braces.end()))
    return sorted(spans)


def _pieces(text: str, spans: list[tuple[int, int]]) -> Iterator[tuple[str, bool]]:
    """The text cut at the outermost spans, and whether each piece is one of them."""
    done = 0
    for start, end in spans:
        if start >= done:
            yield text[done:start], False
            yield text[start:end], True
            done = end
    yield text[done:], False
