"""Path, query and header parameters that several routes share."""

from base64 import urlsafe_b64decode, urlsafe_b64encode
from typing import Annotated, Literal, TypeVar

import msgspec
from litestar.params import HeaderParameter, QueryParameter

from storystate.errors import Invalid

T = TypeVar("T")

CHARACTER = "/v1/characters/{character_id:str}"
CONVERSATION = "/v1/conversations/{conversation_id:str}"
PAGE_SIZE = 100

Cursor = Annotated[str | None, QueryParameter(description="The `next_cursor` of the page before.")]
Limit = Annotated[int, QueryParameter(ge=1, le=1000, description="The most items on a page.")]
TurnQuery = Annotated[str | None, QueryParameter(description="The turn to act at. Default: the head.")]
ParentQuery = Annotated[str | None, QueryParameter(description="Where `turn` begins, if it is new.")]
TenantQuery = Annotated[str | None, QueryParameter(description="For the operator, who must name one.")]
IfMatch = Annotated[str | None, HeaderParameter(name="If-Match", description="Refuse if the ETag has changed.")]
IfNoneMatch = Annotated[
    Literal["*"] | None, HeaderParameter(name="If-None-Match", description="Only create: refuse if it exists.")
]


def cursor_of(after: str | int | tuple[int, str] | None) -> str | None:
    return None if after is None else urlsafe_b64encode(msgspec.json.encode(after)).decode().rstrip("=")


def after_of(cursor: str | None, kind: type[T]) -> T | None:
    if not cursor:
        return None
    try:
        return msgspec.json.decode(urlsafe_b64decode(cursor + "=="), type=kind)
    except (ValueError, msgspec.DecodeError):
        raise Invalid("The cursor is not one that this list gave. Pass `next_cursor` unchanged.") from None
