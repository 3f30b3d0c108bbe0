from typing import Annotated

from msgspec import Meta

from storystate.settings import FromEnvironment


class SnapshotSettings(FromEnvironment, frozen=True, kw_only=True):
    snapshot_seconds: Annotated[float, Meta(gt=0, le=86_400)] = 30
    erasure_seconds: Annotated[float, Meta(gt=0)] = 3600
