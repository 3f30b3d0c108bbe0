"""What models have been used for."""

from msgspec import Struct


class Payer(Struct, frozen=True, array_like=True):
    """Whom a request to a model is charged to, beside the tenant: those of its conversation."""

    user: str | None
    character: str | None
