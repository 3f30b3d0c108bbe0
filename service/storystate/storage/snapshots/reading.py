"""Reading snapshots back, as far as they are sound."""

from collections.abc import Callable
from typing import NamedTuple

import msgspec

from storystate.storage.snapshots.entries import RECORD, Entry, latest
from storystate.storage.snapshots.owners import Kind, Owner
from storystate.storage.snapshots.stores import Damaged, OwnerFiles, Store
from storystate.storage.state.record import ConversationRecord, decode_record
from storystate.storage.state.shared_state import SharedRecord, decode_shared_record
from storystate.storage.tenancy.api_keys import ApiKey, decode_key
from storystate.storage.tenancy.characters import CharacterRecord, decode_character
from storystate.storage.tenancy.tallies import Tally, decode_tally
from storystate.storage.tenancy.tenants import Tenant, decode_tenant
from storystate.storage.tenancy.tokens import Signer, decode_signer
from storystate.storage.tenancy.user_limits import LimitsRecord, decode_limits_record

NOTHING_LEFT = "Nothing of its snapshot can be restored."

Record = Tenant | ApiKey | CharacterRecord | SharedRecord | ConversationRecord | Signer | LimitsRecord | Tally

_DECODERS: dict[Kind, Callable[[bytes], Record]] = {
    "tenants": decode_tenant,
    "keys": decode_key,
    "characters": decode_character,
    "shared": decode_shared_record,
    "conversations": decode_record,
    "signers": decode_signer,
    "limits": decode_limits_record,
    "tallies": decode_tally,
}


class Snapshot(NamedTuple):
    owner: Owner
    record: Record
    stored_record: bytes
    entries: list[Entry]
    # Empty if later steps were lost, so that the next snapshot does not build on them.
    token: str


def read_snapshot(snapshots: Store, owner: Owner, report: Callable[[str], None]) -> Snapshot | None:
    """The latest state that no damaged file is part of. Each damage is reported."""
    files = snapshots.of(owner)
    entries: list[Entry] = []
    token, outcome = "", NOTHING_LEFT
    try:
        manifest = files.manifest()
        for step in manifest.steps:
            entries += [entry for part in step.parts for entry in files.read(part)]
            outcome = f"Its snapshot can be restored as of {step.time:%Y-%m-%d %H:%M:%S} UTC."
        token = manifest.token
    except Damaged as damage:
        report(f"{damage}. {outcome}")
        if not entries:
            return None
    try:
        return _snapshot(files, owner, entries, token)
    except Damaged as damage:
        report(f"{damage}. {NOTHING_LEFT}")
        return None


def read_whole(store: Store, owner: Owner) -> Snapshot:
    """All of a snapshot, with every checksum verified.

    Raises `Missing` if there is none, `Damaged` if any of it is unsound, and `OSError` if the store cannot say.
    """
    files = store.of(owner)
    try:
        manifest = files.manifest()
        entries = [entry for part in manifest.parts for entry in files.read(part)]
    except Damaged as damage:
        raise damage.__cause__ or damage from None
    return _snapshot(files, owner, entries, manifest.token)


def _snapshot(files: OwnerFiles, owner: Owner, entries: list[Entry], token: str) -> Snapshot:
    entries = latest(entries)
    stored = next((entry.content for entry in entries if entry.section == RECORD), b"")
    try:
        return Snapshot(owner, _DECODERS[owner.kind](stored), stored, entries, token)
    except msgspec.DecodeError as error:
        raise Damaged(files.path, f"has no usable record ({error})") from None
