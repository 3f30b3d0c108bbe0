"""Cutting the surroundings of matches out of a text."""

import re
from collections.abc import Iterable

from storystate_workers.lookup.folding import Span

# How much an excerpt gives up at either end so as not to cut a word.
_SLACK = 20
# How many times its usual width an excerpt may grow by taking in further matches.
_MOST_MERGED = 3

_WHITESPACE = re.compile(r"\s+")


def around(text: str, match: Span, width: int) -> Span:
    """About `width` characters with the match in the middle, or its beginning if it is longer."""
    first, last = match[0], min(match[1], match[0] + width)
    start = max(0, min((first + last - width) // 2, len(text) - width))
    end = min(len(text), start + width)
    if start > 0 and (gap := _WHITESPACE.search(text, start - 1, min(first, start + _SLACK))):
        start = gap.end()
    if end < len(text) and (gaps := list(_WHITESPACE.finditer(text, max(last, end - _SLACK), end + 1))):
        end = gaps[-1].start()
    return start, end


def merged(text: str, matches: Iterable[Span], width: int, most: int) -> list[tuple[Span, int]]:
    """The first excerpts, which never overlap, each with the number of matches in it."""
    excerpts: list[tuple[Span, int]] = []
    for match in matches:
        start, end = around(text, match, width)
        if excerpts:
            (earlier_start, earlier_end), count = excerpts[-1]
            if start <= earlier_end and end - earlier_start <= _MOST_MERGED * width:
                excerpts[-1] = (earlier_start, max(end, earlier_end)), count + 1
                continue
            if start < earlier_end:
                # A dense run of matches goes on in the next excerpt.
                start = min(earlier_end, match[0])
                excerpts[-1] = (earlier_start, start), count
        if len(excerpts) == most:
            break
        excerpts.append(((start, end), 1))
    return excerpts


def quoted(text: str, span: Span) -> str:
    start, end = span
    return ("…" if start else "") + text[start:end].strip() + ("…" if text[end : end + _SLACK].strip() else "")
