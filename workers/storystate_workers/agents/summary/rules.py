"""How long chapters are, and which are condensed."""

from collections.abc import Sequence
from itertools import accumulate, pairwise
from math import sqrt
from typing import Annotated

from msgspec import Meta, Struct

from storystate.contracts.summary import Placed
from storystate_workers.engine.options import option

HEADING = "## The story so far"
# The budget is meant to hold about so many chapters.
CHAPTERS_IN_BUDGET = 8


class Options(Struct, frozen=True):
    every: Annotated[int, Meta(ge=2, le=1000), option("Messages in a chapter")] = 20
    budget: Annotated[
        int, Meta(ge=100, le=100_000), option("Length", "In characters. Past it, older chapters are condensed.")
    ] = 4000

    @property
    def usual_length(self) -> int:
        """Of a chapter, in characters, as the model is asked for it."""
        return min(self.longest, max(200, min(2000, self.budget // CHAPTERS_IN_BUDGET)))

    @property
    def longest(self) -> int:
        """What a model writes beyond this is cut off."""
        return min(self.budget // 2, max(500, self.budget // 3))


def text_of(chapters: Sequence[str]) -> str:
    return "\n\n".join([HEADING, *filter(None, chapters)])


def next_chapter(untold: Sequence[str], every: int, *, is_gap: bool) -> list[str]:
    """The messages for it, if there are enough. A gap between chapters cannot grow, so it is filled to its end."""
    if is_gap and len(untold) < every * 1.5:
        return [*untold]
    return [*untold[:every]] if len(untold) >= every else []


def runs_to_condense(placed: Sequence[Placed], options: Options) -> list[range]:
    """If the chapters are over budget, the runs of them that could become one, the best first.

    That is the shortest for its age, so that detail falls off with time and no text is rewritten very often.
    """
    texts = [each.chapter.text for each in placed]
    if len(text_of(texts)) <= options.budget:
        return []
    # Three at a time change the prompt half as often as two.
    length = 3 if len(placed) >= CHAPTERS_IN_BUDGET - 1 else 2
    joined = [before.stretch.last == after.stretch.after for before, after in pairwise(placed)]
    runs = [range(at, at + length) for at in range(len(placed) - length + 1) if all(joined[at : at + length - 1])]
    ends = [0, *accumulate(each.chapter.count for each in placed)]
    runs.sort(key=lambda run: (ends[run.stop] - ends[run.start]) / sqrt(ends[-1] - ends[run.stop] + 1))
    return runs or [range(at, at + 1) for at, text in enumerate(texts) if len(text) > options.longest]
