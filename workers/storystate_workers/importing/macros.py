"""The placeholders in cards and lorebooks, which a frontend would fill in."""

import re

_MACRO = re.compile(
    r"(?P<character>\{\{char\}\}|<char>|<bot>)|(?P<user>\{\{user\}\}|<user>)"
    r"|\{\{original\}\}|\{\{(?://|comment:|hidden_key:)[^{}]*\}\}",
    re.IGNORECASE,
)


def expand(text: str, character: str) -> str:
    """Names are filled in and comments removed. Macros that this does not know stay as they are."""
    names = {"character": character, "user": "User"}
    return _MACRO.sub(lambda found: names.get(found.lastgroup or "", ""), text).replace("\r\n", "\n").strip()
