"""Tokens: the credentials that end users' browsers hold."""

from datetime import datetime
from typing import Annotated

from msgspec import Meta, Struct

from storystate.contracts.names import Id

MAX_TOKEN_SECONDS = 30 * 24 * 3600

# More than fit in a token.
Characters = Annotated[list[Id], Meta(max_length=2000)]


class NewToken(Struct, forbid_unknown_fields=True):
    user: Id
    characters: Annotated[Characters | None, Meta(description="Those that it may play with. Default: all.")] = None
    conversation: Annotated[Id | None, Meta(description="The only one of the user's that it reaches.")] = None
    expires_in: Annotated[int, Meta(ge=1, le=MAX_TOKEN_SECONDS, description="In seconds.")] = 3600


class IssuedToken(Struct):
    token: str
    expires: datetime
