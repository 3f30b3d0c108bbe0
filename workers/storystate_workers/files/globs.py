"""Glob patterns: `*` stays in one segment, `**` is any number of whole segments, and all else is literal."""

import re
from collections.abc import Callable


def matcher(pattern: str) -> Callable[[str], bool]:
    stretches = [""]
    for segment in pattern.split("/"):
        if segment == "**":
            stretches.append("")
        else:
            stretches[-1] += _with_gaps([re.escape(part) for part in segment.split("*")], "[^/]") + "/"
    expression = re.compile(_with_gaps(stretches, "(?:[^/]++/)"))
    return lambda path: expression.fullmatch(path + "/") is not None


def _with_gaps(parts: list[str], filler: str) -> str:
    """Each inner part takes its earliest place for good, so no pattern backtracks exponentially."""
    if len(parts) == 1:
        return parts[0]
    first, *inner, last = parts
    return first + "".join(f"(?>{filler}*?{part})" for part in inner) + f"{filler}*{last}"
