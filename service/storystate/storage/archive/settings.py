from typing import Annotated

from msgspec import Meta

from storystate.settings import FromEnvironment


class ArchiveSettings(FromEnvironment, frozen=True, kw_only=True):
    # Without it nothing more is archived, and what already is still wakes.
    archive_seconds: Annotated[float, Meta(gt=0, le=10**9)] | None = None
