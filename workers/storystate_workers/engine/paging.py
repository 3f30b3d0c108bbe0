"""Letting a model read a list of any length, one result at a time."""

from collections.abc import Sequence
from typing import Annotated

from msgspec import Meta

from storystate_workers.engine.budget import listing
from storystate_workers.engine.failures import AgentError

Offset = Annotated[int, Meta(ge=0, description="How many to skip, to read on after a result that was cut.")]


def page(bullets: Sequence[str], offset: int, total: int, limit: int) -> str:
    """Those from `offset` on that fit, and how to get the next. `bullets` are the first of `total`."""
    if not total:
        return ""
    if offset >= total:
        raise AgentError(f"There are only {total:,}. Give a lower `offset`.")
    rest, left = bullets[offset:], total - offset
    shown = sum(line.startswith("- ") for line in listing(rest, limit, total=left).split("\n"))
    return listing(rest, limit, f"Call again with offset {offset + shown}.", left)
