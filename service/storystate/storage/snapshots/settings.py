from pathlib import Path
from typing import Annotated

from msgspec import Meta

from storystate.settings import FromEnvironment
from storystate.storage.snapshots.folders import SnapshotFolder
from storystate.storage.snapshots.stores import Store


class SnapshotSettings(FromEnvironment, frozen=True, kw_only=True):
    # A bucket, in place of DATA_DIR/snapshots.
    snapshot_url: str | None = None
    snapshot_seconds: Annotated[float, Meta(gt=0, le=86_400)] = 30
    erasure_seconds: Annotated[float, Meta(gt=0)] = 3600


def open_store(data_dir: Path) -> Store:
    """The one that the settings name."""
    url = SnapshotSettings.load().snapshot_url
    return SnapshotFolder(data_dir) if url is None else open_bucket(url)


def open_bucket(url: str) -> Store:
    # A deployment without a bucket is spared the memory of its libraries.
    from storystate.storage.snapshots.buckets import SnapshotBucket

    return SnapshotBucket(url)
