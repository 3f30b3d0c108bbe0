"""A character's published versions."""

from datetime import datetime
from typing import Annotated

from msgspec import Meta, Struct

from storystate.contracts.characters import CharacterView
from storystate.contracts.jobs import Operation


class VersionView(Struct):
    version: int
    note: str | None
    created: datetime


class VersionDetails(VersionView):
    character: CharacterView


class VersionPage(Struct):
    versions: list[VersionView]
    next_cursor: str | None


class NewVersion(Struct, forbid_unknown_fields=True):
    note: Annotated[str, Meta(max_length=1000)] | None = None


class PublishVersion(Operation):
    note: str | None = None
    if_match: str | None = None


class RestoreVersion(Operation):
    version: int
    if_match: str | None = None


class DeleteVersion(Operation):
    version: int
