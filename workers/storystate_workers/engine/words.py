import re

_FIRST_WORD = re.compile(r"""\s*(?:"([^"]*)"(?=\s|$)|“([^”]*)”(?=\s|$)|(\S*))\s*""")


def first_word(text: str) -> tuple[str, str]:
    """A command's first word, or several in double quotes, and the rest exactly as it was typed."""
    found = _FIRST_WORD.match(text)
    assert found is not None
    return found[1] or found[2] or found[3] or "", text[found.end() :]
