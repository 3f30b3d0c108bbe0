"""What models have been used for."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

Grouping = Literal["user", "character", "model", "day"]


class Payer(Struct, frozen=True, array_like=True):
    """Whom a request to a model is charged to, beside the tenant: those of its conversation."""

    user: str | None
    character: str | None


class UsageRow(Struct):
    key: str
    replies: int
    prompt_tokens: int
    completion_tokens: int
    estimated_tokens: Annotated[int, Meta(description="The part of both that no provider reported.")]


class UsagePage(Struct):
    rows: list[UsageRow]
    next_cursor: str | None


class UsageEntry(Struct):
    day: str
    character: str | None
    model: str
    replies: int
    prompt_tokens: int
    completion_tokens: int
    estimated_tokens: int
