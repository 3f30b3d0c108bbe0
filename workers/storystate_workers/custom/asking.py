"""`studio.callModel` as a request to a provider."""

from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct

from storystate.models.completion import Json

# An agent that names no length must not be able to spend a provider's whole context on one answer.
DEFAULT_MAX_TOKENS = 1024


class _Message(Struct):
    role: Literal["system", "user", "assistant"]
    content: str


class ModelCall(Struct, array_like=True):
    prompt: str | None
    # Lua's empty table arrives as an object.
    messages: list[_Message] | Annotated[dict[str, None], Meta(max_length=0)] | None = None
    max_tokens: Annotated[int, Meta(ge=1, le=1_000_000)] | None = None

    def request(self) -> Json:
        """The prompt instructs the model about the messages. Providers want a user's turn, so alone it is that."""
        messages = list(self.messages) if isinstance(self.messages, list) else []
        if self.prompt or not messages:
            messages.insert(0, _Message("system" if messages else "user", self.prompt or ""))
        return {"messages": msgspec.to_builtins(messages), "max_tokens": self.max_tokens or DEFAULT_MAX_TOKENS}
