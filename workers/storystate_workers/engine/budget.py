"""Fitting text into a number of characters: the agents' context, and a tool's result."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import AnyStr, NamedTuple, Self

SEPARATOR = "\n\n"
# Room is reserved in steps, so that a small change in one block seldom moves the cut in another.
STEP = 32
ROOM_FOR_NOTE = 200
# No result can show more than this many lines, so no more are read for one.
MOST_LISTED = 2000


def listing(records: Sequence[str], limit: int, hint: str = "", total: int | None = None) -> str:
    """The first whole records that fit, one to a line, and how many of `total` are left out."""
    total = len(records) if total is None else total
    whole = "\n".join(records)
    if len(whole) <= limit and total == len(records):
        return whole
    shown, room = [], limit - ROOM_FOR_NOTE
    for record in records:
        if (room := room - len(record) - 1) < 0:
            break
        shown.append(record)
    if not shown and records:
        shown = [cut(records[0], limit - ROOM_FOR_NOTE)]
    if total > len(shown):
        shown.append(f"({total - len(shown):,} more not shown.{' ' + hint if hint else ''})")
    return "\n".join(shown)


def cut(text: str, limit: int) -> str:
    """For a single record that is too long."""
    if len(text) <= limit:
        return text
    note = f"… (cut off; {len(text):,} characters in all)"
    return text[: limit - len(note)] + note


def without_middles(texts: Sequence[AnyStr], size: int, gap: AnyStr) -> list[AnyStr]:
    """About `size` in all. Long texts lose their middles, and short ones leave them their room."""
    kept = list(texts)
    for done, at in enumerate(sorted(range(len(texts)), key=lambda at: len(texts[at]))):
        text, share = texts[at], size // (len(texts) - done)
        if len(text) > share:
            kept[at] = text[: share // 2] + gap + text[len(text) - share // 2 :]
        size -= min(share, len(text))
    return kept


def bullet(text: str) -> str:
    """A list item. Its further lines are indented, so that a user's text cannot pass for a heading or an item."""
    return "- " + "\n  ".join(text.splitlines())


class Fitted(NamedTuple):
    text: str
    omitted: int


@dataclass(frozen=True)
class Block:
    """A heading and items, oldest first. Items are shown whole or left out, and the oldest go first."""

    heading: str
    items: Sequence[str] = ()
    # Older items that were not even read.
    unread: int = 0
    # Tells the model how to get what is left out.
    fetch: str = ""
    # Free text has no ages: it keeps its beginning, without gaps.
    is_text: bool = False
    # One for each item, if the lowest are to go first whatever their age.
    priorities: Sequence[float] = ()

    @classmethod
    def of_text(cls, text: str) -> Self:
        return cls("", text.split("\n"), is_text=True)

    def led_by(self, items: Sequence[str]) -> Self:
        """These of its items, read or not, stand first and stay longest. No two of the block's may be equal."""
        leading = set(items)
        rest = [item for item in self.items if item not in leading]
        unread, priorities = self.unread + len(self.items) - len(items) - len(rest), range(len(items), 0, -1)
        return replace(self, items=[*items, *rest], unread=unread, priorities=[*priorities, *[0] * len(rest)])

    def whole(self) -> Fitted:
        return self._with(self.items)

    def within(self, room: int) -> Fitted:
        if len((whole := self.whole()).text) <= room:
            return whole
        total = len(self.items) + self.unread
        left = available = room - len(self._with(()).text)
        if left < 0:
            return Fitted("", total or 1)
        kept = []
        for at in self._by_claim():
            if (size := len(self.items[at])) < left:
                kept.append(at)
                left -= size + 1
            elif self.is_text or size < available:
                break
        return self._with([self.items[at] for at in sorted(kept)])

    def _by_claim(self) -> Sequence[int]:
        """The items' places, beginning with the one that stays longest."""
        places = range(len(self.items))
        if self.priorities:
            return sorted(places, key=lambda at: (self.priorities[at], at), reverse=True)
        return places if self.is_text else places[::-1]

    def _with(self, items: Sequence[str]) -> Fitted:
        omitted = len(self.items) + self.unread - len(items)
        lines = [self.heading, *items] if self.heading else [*items]
        if omitted:
            what = f"more line{'s' * (omitted > 1)}" if self.is_text else "more"
            lines.append(f"({omitted} {what} not shown.{' ' + self.fetch if self.fetch else ''})")
        return Fitted("\n".join(lines), omitted)


def fit(blocks: Sequence[Block], budget: int) -> list[Fitted]:
    """Blocks that are short get all that they need, and the others share the rest equally."""
    fitted = [block.whole() for block in blocks]
    if length(fitted) <= budget:
        return fitted
    left = budget + len(SEPARATOR)
    shortest_first = sorted(range(len(blocks)), key=lambda index: min(len(fitted[index].text), budget))
    for done, index in enumerate(shortest_first):
        share = left // (len(blocks) - done)
        fitted[index] = blocks[index].within(share - len(SEPARATOR))
        if text := fitted[index].text:
            left -= min(share, -(-(len(text) + len(SEPARATOR)) // STEP) * STEP)
    return fitted


def join(parts: Sequence[Fitted]) -> str:
    return SEPARATOR.join(part.text for part in parts if part.text)


def length(parts: Sequence[Fitted]) -> int:
    return len(join(parts))
