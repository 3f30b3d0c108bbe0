"""A card's pictures and other assets. All go under assets/, so that none can pass for an agent or a config."""

import base64
import re
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import NamedTuple

from storystate.avatars import main_icon, picture_type
from storystate.cards import ASSETS_FOLDER, EMBEDDED, asset_path, embedded_path, text_in
from storystate.contracts.limits import Limits
from storystate.contracts.names import path_fault
from storystate_workers.importing.documents import Json, listed, objects_in

_DATA_URL = re.compile(r"data:[^,]*;base64,")
_UNSAFE = re.compile(r"[^A-Za-z0-9_-]+")


class Blob(NamedTuple):
    """A file in a card's container, which is only unpacked if it is wanted."""

    size: int
    read: Callable[[], bytes]

    @classmethod
    def of(cls, content: bytes) -> "Blob":
        return cls(len(content), partial(bytes, content))


def take_out_data_urls(data: Json) -> dict[str, Blob]:
    """Each becomes an embedded file, and the card then points to that."""
    blobs = {}
    for place, asset in enumerate(objects_in(data.get("assets"))):
        if start := _DATA_URL.match(uri := text_in(asset.get("uri"))):
            try:
                content = base64.b64decode(uri[start.end() :] + "==")
            except ValueError:
                continue
            kind, name, ending = (_UNSAFE.sub("_", text_in(asset.get(key)))[:50] for key in ("type", "name", "ext"))
            ending = (picture_type(content) or "").removeprefix("image/") or ending or "unknown"
            path = f"{ASSETS_FOLDER}{kind or 'other'}/{place}-{name}.{ending}"
            blobs[path], asset["uri"] = Blob.of(content), EMBEDDED + path
    return blobs


def chosen(data: Json, blobs: Mapping[str, Blob], notes: list[str]) -> dict[str, Blob]:
    """By their paths in the character, with the main icon first."""
    assets = objects_in(data.get("assets"))
    icon = main_icon(assets)
    uris = [text_in(asset.get("uri")) for asset in filter(None, [icon, *assets])]
    named = list(dict.fromkeys(filter(None, map(embedded_path, uris))))
    wanted = dict.fromkeys([*named, *(path for path in blobs if path.startswith(ASSETS_FOLDER))])
    found = [path for path in wanted if path in blobs and not path_fault(asset_path(path))]
    remarks = {
        "The card names assets that the file does not hold": [path for path in named if path not in blobs],
        f"Assets from outside {ASSETS_FOLDER} were moved into it": [path for path in found if asset_path(path) != path],
        "Files that are not the card's assets were left out": sorted(blobs.keys() - set(found)),
        "Assets at an address were not fetched": list(
            dict.fromkeys(uri[:100] for uri in uris if uri and uri != "ccdefault:" and not embedded_path(uri))
        ),
    }
    notes += [f"{remark}: {listed(paths)}." for remark, paths in remarks.items() if paths]
    if "module.risum" in blobs:
        notes.append("RisuAI's regex scripts and triggers, which module.risum holds, are not run.")
    if kinds := sorted({text_in(asset.get("type")) or "other" for asset in assets if asset is not icon}):
        notes.append(f"Only the main icon is shown. Assets of these types are there for exports: {listed(kinds)}.")
    return {asset_path(path): blobs[path] for path in found}


def fitting(blobs: Mapping[str, Blob], beside: Iterable[bytes], limits: Limits, notes: list[str]) -> dict[str, bytes]:
    """As many as the limits have room for, in their order."""
    sizes = list(map(len, beside))
    free_files, free_bytes = limits.character_files - len(sizes), limits.character_bytes - sum(sizes)
    files: dict[str, bytes] = {}
    skipped: dict[str, list[str]] = {"file_bytes": [], "character_bytes": [], "character_files": []}
    for path, blob in blobs.items():
        if blob.size > limits.file_bytes:
            skipped["file_bytes"].append(path)
        elif blob.size > free_bytes:
            skipped["character_bytes"].append(path)
        elif len(files) >= free_files:
            skipped["character_files"].append(path)
        else:
            files[path] = blob.read()
            free_bytes -= blob.size
    for limit, paths in skipped.items():
        if paths:
            notes.append(f"Assets past the limit {limit} ({getattr(limits, limit):,}) were not saved: {listed(paths)}.")
    return files
