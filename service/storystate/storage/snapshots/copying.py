"""Copying a snapshot from one store to another. It blocks, so call it in a thread."""

from msgspec.structs import replace

from storystate.storage.snapshots.entries import Entry
from storystate.storage.snapshots.owners import Owner
from storystate.storage.snapshots.stores import Manifest, Step, Store, part_name


def copy_snapshot(source: Store, target: Store, owner: Owner) -> Manifest:
    """The copy keeps the token. Raises as `read_whole` does, and then leaves the target's snapshot as it was."""
    original, copy = source.of(owner), target.of(owner)
    manifest = original.manifest()
    if (present := copy.intact_manifest()) and present.token == manifest.token:
        return present
    steps = []
    for number, step in enumerate(manifest.steps):
        parts = [
            copy.write(part_name(number, place, manifest.token), map(_readable, original.read(part)))
            for place, part in enumerate(step.parts)
        ]
        steps.append(Step(step.time, parts))
    copy.publish(copied := replace(manifest, steps=steps))
    return copied


def _readable(entry: Entry) -> Entry:
    """A bucket gives every content as bytes."""
    return entry if entry.base64 is None else replace(entry, base64=None).holding(entry.base64)
