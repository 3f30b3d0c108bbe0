from datetime import datetime
from enum import StrEnum
from typing import Annotated, Any, Literal

from msgspec import UNSET, Meta, Struct, UnsetType

from storystate.contracts.names import Id
from storystate.contracts.tracking import TrackingMode


class Role(StrEnum):
    OPERATOR = "operator"
    AUTHOR = "author"
    PLAYER = "player"
    MONITOR = "monitor"
    TOKEN = "token"


Url = Annotated[str, Meta(pattern=r"^https?://[^\s/]\S*$(?!\n)")]
Secret = Annotated[str, Meta(pattern=r"^[!-~]+$(?!\n)")]
OnError = Literal["refuse", "allow"]


class Provider(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """An OpenAI-compatible API."""

    url: Url
    key: Secret | None = None
    model: str | None = None
    context_tokens: Annotated[Annotated[int, Meta(ge=256)] | None, Meta(description="The models' window.")] = None
    tracking: TrackingMode | None = None
    one_system_message: bool | None = None


class Moderation(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """An OpenAI-compatible `/moderations`."""

    url: Annotated[Url, Meta(description="The API's base URL, or that of the route itself.")]
    key: Secret | None = None
    model: str | None = None
    on_error: Annotated[OnError, Meta(description="What becomes of text that could not be checked.")] = "refuse"


class NewTenant(Struct, forbid_unknown_fields=True):
    id: Id


class TenantChange(Struct, forbid_unknown_fields=True):
    """Null puts a limit, the provider, the list of models or moderation back to its default."""

    limits: dict[str, Any] = {}
    provider: Provider | UnsetType | None = UNSET
    models: list[str] | UnsetType | None = UNSET
    moderation: Moderation | UnsetType | None = UNSET


class ProviderView(Struct, omit_defaults=True):
    url: str
    model: str | None
    has_key: bool
    context_tokens: int | None = None
    tracking: TrackingMode | None = None
    one_system_message: bool | None = None


class ModerationView(Struct):
    url: str
    model: str | None
    has_key: bool
    on_error: OnError


class TenantView(Struct):
    id: str
    created: datetime
    limits: dict[str, float]
    provider: ProviderView | None
    models: list[str] | None
    moderation: ModerationView | None = None


class TenantPage(Struct):
    tenants: list[TenantView]
    next_cursor: str | None


class NewKey(Struct, forbid_unknown_fields=True):
    role: Role
    user: Id | None = None
    conversation: Id | None = None
    tenant: Annotated[Id | None, Meta(description="For the operator: whose key to make.")] = None
    manage: Annotated[
        bool, Meta(description="For a player key: it may list and delete, and if unbound, make tokens and see prompts.")
    ] = False
    name: Annotated[Annotated[str, Meta(max_length=200)] | None, Meta(description="What the key is for.")] = None
    expires_in: Annotated[
        Annotated[int, Meta(ge=1, le=10**9)] | None, Meta(description="In seconds. Default: it never expires.")
    ] = None


class IssuedKey(Struct, omit_defaults=True):
    """The only time that the secret is shown."""

    id: str
    key: str
    expires: datetime | None = None


class KeyView(Struct):
    id: str
    role: Role
    user: str | None
    conversation: str | None
    created: datetime
    manage: bool = False
    name: str | None = None
    expires: datetime | None = None


class KeyPage(Struct):
    keys: list[KeyView]
    next_cursor: str | None


class Identity(Struct):
    role: Role
    tenant: str | None
    user: str | None
    conversation: str | None
