"""Released signatures that an alias alone cannot keep. Only the table in `storystate.released` leads here."""

from msgspec import Raw, Struct


class HostCall(Struct, tag="Call", array_like=True):
    name: str
    arguments: bytes
    wants_reply: bool


class AnsweredCall(Struct, array_like=True):
    digest: str
    reply: Raw
