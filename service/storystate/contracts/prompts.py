"""The pieces that a prompt is made of."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

# Who puts the instructions, notes and lore in the prompt.
CardSource = Literal["service", "client"]
PromptRole = Literal["system", "user", "assistant"]
# Ahead of the instructions; with them; after them; just before the user's last message; `depth` messages from the end.
PromptPlace = Literal["before", "opening", "after", "late", "depth"]


class PromptPart(Struct):
    """A piece of what the character adds to a prompt. Those of one place stand in the order they are given in."""

    source: str
    text: str
    role: PromptRole
    # None for one that is left out.
    place: PromptPlace | None
    priority: int = 0
    depth: int = 0
    # For the author: what put it in the prompt, or kept it out.
    why: str = ""


class Spoken(Struct, frozen=True):
    """A message, as an agent reads it."""

    role: str
    name: str | None
    content: str


class Early(Struct, frozen=True):
    """One of a chat's first messages."""

    message: Spoken
    # None until it is recorded.
    turn: str | None = None


class Insert(Struct, forbid_unknown_fields=True):
    text: str
    depth: Annotated[int, Meta(ge=0, le=10_000, description="Messages from the end. 0 is after the last.")] = 0
    role: PromptRole = "system"
