"""Reading a character's files as text and as JSON."""

import re
import unicodedata
from typing import Any

from storystate import exact_json
from storystate.contracts.characters import Diagnostic
from storystate_workers.engine import large_json

_GZIP = b"\x1f\x8b"
_UNSEEN = re.compile("[\u00a0\u00ad\u2000-\u200f\u2028-\u202f\u205f\u2060\u3000\ufeff]")


class Unreadable(Exception):
    def __init__(self, path: str, line: int | None, cause: str) -> None:
        super().__init__(f"{path}{f', line {line},' if line else ''} is {cause}")
        self.diagnostic = Diagnostic(path, line, "error", f"The file is {cause}")


def unseen_in(text: str) -> str:
    """A sentence to add to a syntax error, if the text has a character that looks like a space or like nothing."""
    if (found := _UNSEEN.search(text)) is None:
        return ""
    return f" There is an invisible U+{ord(found[0]):04X} ({unicodedata.name(found[0]).lower()}); retype it."


def read_text(path: str, content: bytes) -> str:
    if content.startswith(_GZIP):
        raise Unreadable(path, None, "compressed with gzip. Unpack it first.")
    try:
        text = content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        cause = (
            f"not UTF-8 (byte {error.object[error.start]:#04x}); it may be UTF-16 or Windows-1252. Save it as UTF-8."
        )
        raise Unreadable(path, line, cause) from None
    if "\0" in text:
        raise Unreadable(path, None, "not UTF-8 text: it has NUL bytes, as UTF-16 does. Save it as UTF-8.")
    return text


def read_json(path: str, content: bytes, max_depth: int | None) -> Any:
    data = read_text(path, content).encode()
    try:
        return large_json.decode(data, max_depth)
    except exact_json.BadJson as error:
        offset = re.search(r"\(byte (\d+)\)", str(error))
        if offset is None:
            raise Unreadable(path, None, f"{error}." if data.strip() else "empty, which is not valid JSON.") from None
        at = int(offset[1])
        line = data.count(b"\n", 0, at) + 1
        if "trailing characters" in str(error) and data[at - 1 : at] == b"{":
            cause = "more than one JSON value, as JSON Lines are. Put the values into one array."
            raise Unreadable(path, line, cause) from None
        there = data[at : at + 30].decode(errors="ignore").partition("\n")[0].strip()
        unseen = unseen_in(data[at : at + 4].decode(errors="ignore")[:1])
        raise Unreadable(path, line, f"{error}, at {there!r}.{unseen}") from None
