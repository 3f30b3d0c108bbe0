"""The pieces that a prompt is made of, and the window that it must fit."""

from enum import IntEnum
from math import ceil
from typing import Annotated, Any, Literal, Self

from msgspec import Meta, Struct
from msgspec.structs import replace

MAX_DEPTH = 10_000
MOST_TOKENS = 10**9

# Who puts the instructions, notes and lore in the prompt; and who the earlier messages.
CardSource = Literal["service", "client"]
HistorySource = Literal["client", "stored"]
PromptRole = Literal["system", "user", "assistant"]
# Ahead of the instructions; with them; after them; just before the user's last message; `depth` messages from the end.
PromptPlace = Literal["before", "opening", "after", "late", "depth"]
ContextTokens = Annotated[int, Meta(ge=1, le=MOST_TOKENS)]

# An estimate errs on the safe side until a provider's usage has corrected it. It is never more hopeful than the most.
USUAL_BYTES_PER_TOKEN, MOST_BYTES_PER_TOKEN = 3.5, 4.0
# For an answer whose length the request does not bound.
USUAL_ANSWER_TOKENS = 1024


class Priority(IntEnum):
    """In a window that is too small, the lowest give way first. Instructions never do."""

    INSTRUCTIONS = 100
    NOTE = 90
    STATE = 80
    FIXED = 70
    LORE = 60
    SUMMARY = 50
    RECALL = 40


class PromptPart(Struct):
    """A piece of what the character adds to a prompt. Those of one place stand in the order they are given in."""

    source: str
    text: str
    role: PromptRole
    # None for one that is left out.
    place: PromptPlace | None
    priority: float = Priority.LORE
    depth: int = 0
    # For the author: what put it in the prompt, or kept it out.
    why: str = ""


class Window(Struct, frozen=True):
    """A model's context window. Sizes are in bytes of text."""

    # None if it is not known.
    tokens: int | None = None
    # The most that the request allows the answer.
    answer_tokens: int | None = None
    bytes_per_token: float = USUAL_BYTES_PER_TOKEN

    @property
    def room(self) -> int | None:
        """For the prompt."""
        return None if self.tokens is None else int(self._prompt_tokens(self.tokens) * self.bytes_per_token)

    def tokens_in(self, size: int) -> int:
        return ceil(size / self.bytes_per_token)

    def left_after(self, size: int) -> int:
        """The tokens that a prompt of this size leaves the answer."""
        return max(1, (self.tokens or 0) - self.tokens_in(size))

    def is_too_small_for(self, characters: int) -> bool:
        """Even by the most hopeful estimate, and with a shorter answer. In a doubtful case the provider decides."""
        if self.tokens is None:
            return False
        return characters / MOST_BYTES_PER_TOKEN > max(self._prompt_tokens(self.tokens), self.tokens // 2)

    def _prompt_tokens(self, window: int) -> int:
        wanted = self.answer_tokens or min(USUAL_ANSWER_TOKENS, window // 4)
        # Frontends ask for answers as long as their largest model's, and no prompt would fit beside one.
        return window - (wanted if wanted <= window * 3 // 4 else window // 2)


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


class Unrecorded(Struct, frozen=True):
    """How the chat will differ from the recorded one, once the reply that is being written is complete."""

    # The last of the `added` messages, as far as their texts are at hand.
    last: list[Spoken] = []
    added: int = 0
    # By id. A new text that is not at hand is None.
    dropped: list[str] = []
    reworded: dict[str, str | None] = {}

    def with_reply(self, text: str) -> Self:
        return replace(self, last=[*self.last, Spoken("assistant", None, text)], added=self.added + 1)


class Insert(Struct, forbid_unknown_fields=True):
    text: str
    depth: Annotated[int, Meta(ge=0, le=MAX_DEPTH, description="Messages from the end. 0 is after the last.")] = 0
    role: PromptRole = "system"


class Piece(Struct):
    source: Annotated[str, Meta(description="Such as `instructions`, `state`, `history`, `tools` or an agent's id.")]
    text: str
    tokens: Annotated[int, Meta(description="An estimate.")]
    why: str
    role: str | None
    left_out: bool


class PromptView(Struct):
    request: Annotated[dict[str, Any], Meta(description="What the provider would get.")]
    parts: list[Piece]
    context_tokens: Annotated[int | None, Meta(description="The window that it was fitted to.")]
    reply: Annotated[str | None, Meta(description="A hook's, if one answers so that no model is asked.")] = None
