"""The extension in which an exported card carries the character's own files.

Other frontends edit a card's fields and leave the extension alone. So it has a digest of each group of fields, which
tells an import where the card is newer than the files.
"""

from collections.abc import Mapping
from hashlib import sha256

import msgspec
from msgspec import Struct

from storystate import exact_json
from storystate.cards import ASSETS_FOLDER, EMBEDDED, embedded_path, text_in, texts_in
from storystate.contracts.characters import CONFIG_FILE, INSTRUCTIONS_FILE
from storystate.contracts.importing import is_shared
from storystate.contracts.limits import Limits
from storystate.errors import TooLarge
from storystate_workers.engine.config import parse_config
from storystate_workers.importing import cards, instructions, lorebooks
from storystate_workers.importing.assets import Blob
from storystate_workers.importing.documents import Json, listed, object_in, objects_in

EXTENSION = "storystate"

_CONFIG_KEYS = {"name": ("name", "nickname"), "greetings": ("greetings",), "notes": ("notes",)}


class Binary(Struct, omit_defaults=True):
    base64: bytes | None = None
    # Of a file that the container holds anyway. Editors rename those.
    sha256: str | None = None


class Carried(Struct, omit_defaults=True):
    files: dict[str, str | Binary]
    digests: dict[str, str]
    # The digest of a PNG's picture that was made for the export, and is no file of the character.
    stand_in: str | None = None


def digest(content: bytes) -> str:
    return sha256(content).hexdigest()


def digests_of(data: Json) -> dict[str, str]:
    groups = {
        "name": [text_in(data.get(field)) for field in ("name", "nickname")],
        "instructions": [text_in(data.get(field)).replace("\r", "") for field in instructions.FIELDS],
        "greetings": [*texts_in(data.get("first_mes")), *texts_in(data.get("alternate_greetings"))],
        "notes": cards.notes_of(data, "{{char}}"),
        "lore": data.get("character_book"),
    }
    encode = msgspec.json.Encoder(decimal_format="number", order="sorted").encode
    return {group: digest(encode(fields)) for group, fields in groups.items()}


def take_from(data: Json, notes: list[str]) -> Carried | None:
    extensions = object_in(data.get("extensions"))
    if EXTENSION not in extensions:
        return None
    try:
        carried = msgspec.convert(extensions[EXTENSION], Carried)
    except msgspec.ValidationError as error:
        notes.append(f"The extension `{EXTENSION}` is damaged, so only the card's fields were read: {error}.")
        return None
    del extensions[EXTENSION]
    return carried


def unpack(carried: Carried, data: Json, blobs: dict[str, Blob], limits: Limits, notes: list[str]) -> dict[str, bytes]:
    """Takes the files that it refers to out of `blobs`, but for assets, which only get their own paths back."""
    _check_sizes(carried, blobs, limits)
    digests = {path: digest(blob.read()) for path, blob in blobs.items()}
    by_digest = {digests[path]: blobs.pop(path) for path in list(blobs)}
    files, homes, missing = {}, {}, []
    for path, file in carried.files.items():
        if isinstance(file, str):
            files[path] = file.encode()
        elif file.sha256 is None:
            files[path] = file.base64 or b""
        elif file.sha256 not in by_digest:
            missing.append(path)
        elif path.startswith(ASSETS_FOLDER):
            blobs[path], homes[file.sha256] = by_digest[file.sha256], EMBEDDED + path
        else:
            files[path] = by_digest[file.sha256].read()
            homes.setdefault(file.sha256, "ccdefault:")
    blobs |= {path: by_digest[found] for path, found in digests.items() if found not in homes}
    for asset in objects_in(data.get("assets")):
        uri = text_in(asset.get("uri"))
        if embedded_path(uri) not in blobs:
            asset["uri"] = homes.get(digests.get(embedded_path(uri), ""), uri)
    if missing:
        notes.append(f"These files were replaced or removed after the export: {listed(missing)}.")
    return {path: content for path, content in files.items() if is_shared(path)}


def _check_sizes(carried: Carried, blobs: Mapping[str, Blob], limits: Limits) -> None:
    if len(carried.files) > limits.character_files:
        raise TooLarge(f"The card carries more than {limits.character_files:,} files (limit character_files).")
    if sum(blob.size for blob in blobs.values()) > limits.character_bytes:
        raise TooLarge(f"The card unpacks to more than {limits.character_bytes:,} bytes (limit character_bytes).")


def with_edits(
    files: dict[str, bytes], edited: list[str], from_card: Mapping[str, bytes], limits: Limits
) -> dict[str, bytes]:
    """The carried files, with the `edited` groups as the card has them."""
    if not edited and CONFIG_FILE in files:
        return files
    old, new = parse_config(files.get(CONFIG_FILE, b"{}"), limits.json_depth), parse_config(from_card[CONFIG_FILE])
    keys = [key for group in edited for key in _CONFIG_KEYS.get(group, ())]
    config = {key: value for key, value in old.document.items() if key not in keys}
    config |= {key: new.document[key] for key in keys if key in new.document}
    if "instructions" in edited:
        files[INSTRUCTIONS_FILE] = from_card[INSTRUCTIONS_FILE]
    if "lore" in edited:
        # The card's one book holds the entries of all.
        books = [entry for entry in old.entries if entry.implemented_by == lorebooks.BOOK_AGENT]
        names = [cards.LORE_TOOL, *(entry.id.removeprefix(lorebooks.BOOK_PREFIX) for entry in books)]
        gone = {entry.id for entry in books} | {agent for name in names for agent in lorebooks.places(name)}
        paths = {entry.context_file for entry in old.entries if entry.id in gone}
        files = {path: content for path, content in files.items() if path not in paths}
        files |= {path: from_card[path] for entry in new.entries if (path := entry.context_file)}
        config["agents"] = [entry.config for entry in old.entries if entry.id not in gone] + new.document["agents"]
    return files | {CONFIG_FILE: exact_json.as_file(config)}
