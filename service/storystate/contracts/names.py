"""What ids and file paths may look like."""

import re
from typing import Annotated

from msgspec import Meta, Raw

from storystate.errors import Invalid

MAX_ID_LENGTH = 200
MAX_PATH_BYTES = 1024

# The lookahead keeps `$` from matching before a final newline.
_ID_PATTERN = r"^(?!\.\.?$)[^/\x00-\x1f\x7f]+$(?!\n)"
_ID = re.compile(_ID_PATTERN)
_BAD_PATH_CHARACTER = re.compile(r"[\\\x00-\x1f\x7f-\x9f]")

Id = Annotated[str, Meta(min_length=1, max_length=MAX_ID_LENGTH, pattern=_ID_PATTERN)]
JsonObject = Annotated[Raw, Meta(extra_json_schema={"type": "object"})]


def check_id(kind: str, name: str) -> str:
    if len(name) > MAX_ID_LENGTH or not _ID.match(name):
        raise Invalid(
            f"{name[:MAX_ID_LENGTH]!r} cannot be the id of a {kind}. Use 1 to {MAX_ID_LENGTH} characters "
            "with no slash or control character, other than `.` and `..`."
        )
    return name


def explained(fault: str) -> str:
    """A validation error's message, with the pattern for ids put in words."""
    in_words = "an id, which has no slash or control character and is not `.` or `..`"
    return fault.replace(f"`str` matching regex {_ID_PATTERN!r}", in_words)


def path_fault(path: str) -> str | None:
    """Why `path` cannot name a file, or None if it can."""
    if len(path.encode()) > MAX_PATH_BYTES:
        return f"it is longer than {MAX_PATH_BYTES:,} bytes"
    if _BAD_PATH_CHARACTER.search(path):
        return "it has a backslash or a control character"
    if path.startswith("/"):
        return "it is not relative"
    if {"", ".", ".."} & set(path.split("/")):
        return "it has an empty, '.' or '..' segment"
    return None


def check_path(path: str) -> str:
    if fault := path_fault(path):
        raise Invalid(f"{path[:200]!r} cannot be a file's path: {fault}.")
    return path
