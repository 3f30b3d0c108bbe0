"""A card in a JSON file, a PNG or a CHARX, with its assets and the character's own files."""

import base64
import io
import re
import zipfile
from contextlib import suppress

import msgspec

from storystate import avatars, exact_json
from storystate.cards import ASSETS_FOLDER, CARD_FILE, EMBEDDED, asset_path, embedded_path, text_in
from storystate.contracts.characters import CONFIG_FILE
from storystate.contracts.limits import MIB
from storystate_workers.engine.config import ACKNOWLEDGED_KEY, parse_config
from storystate_workers.exporting import books, fields, pictures
from storystate_workers.exporting.messages import WriteCard
from storystate_workers.importing import carried
from storystate_workers.importing.carried import Binary, Carried, digest
from storystate_workers.importing.documents import Json, objects_in

# A larger file lies beside a CHARX's card, and not in it.
LARGEST_INLINE = MIB // 4
# Past this, only a PNG's V3 card carries the files.
LARGEST_TWICE = MIB
BACKFILL_WARNING = "This is the V2 copy of a V3 card. An application that reads V3 cards plays it more fully."


def write(request: WriteCard) -> bytes:
    files, config = dict(request.files), parse_config(request.files[CONFIG_FILE])
    card = fields.imported_card(files)
    data = fields.data_of(request.character_id, files, config, card or {}) | {"modification_date": request.now}
    if card is not None:
        del files[CARD_FILE]
    if ACKNOWLEDGED_KEY in config.document:
        files[CONFIG_FILE] = exact_json.as_file({k: v for k, v in config.document.items() if k != ACKNOWLEDGED_KEY})
    avatar = files.get(avatars.avatar_path(files, data.get("assets")) or "", b"")
    own, picture = Carried({}, carried.digests_of(data)), pictures.as_it_is(avatar)
    is_avatar_file = picture is not None and avatars.AVATAR_FILE in files
    if picture is not None and is_avatar_file:
        files[avatars.AVATAR_FILE] = picture
    if request.format == "png":
        picture = picture or pictures.stand_in(avatar)
        if is_avatar_file:
            del files[avatars.AVATAR_FILE]
        else:
            own.stand_in = digest(picture)
    packer = _Packer(files, beside=request.format == "charx")
    data["assets"] = packer.assets(objects_in(data.get("assets")), has_avatar=avatars.AVATAR_FILE in request.files)
    own.files = {path: packer.carry(path) for path in files}
    v3 = _document(3, data, own)
    if request.format == "charx":
        return _zipped({CARD_FILE: exact_json.as_file(v3)} | packer.entries)
    if request.format == "json":
        return exact_json.as_file(v3)
    assert picture is not None
    is_small = sum(map(len, files.values())) <= LARGEST_TWICE
    v2 = _backfill(data, own if is_small else None)
    return pictures.with_cards(picture, {"chara": exact_json.encode(v2), "ccv3": exact_json.encode(v3)})


class _Packer:
    """Puts each file where other frontends look for it, and only once."""

    def __init__(self, files: dict[str, bytes], *, beside: bool) -> None:
        self._files, self._beside = files, beside
        self._held: set[str] = set()
        # What lies beside the card in a CHARX.
        self.entries: dict[str, bytes] = {}

    def assets(self, listed: list[Json], *, has_avatar: bool) -> list[Json]:
        old = avatars.main_icon(listed)
        icon = (old or {"type": "icon"}) | {"name": "main"}
        if has_avatar or not self._is_available(icon):
            icon |= {"uri": "ccdefault:", "ext": "png"}
        assets: list[Json] = []
        for asset in [icon, *(asset for asset in listed if asset is not old and self._is_available(asset))]:
            asset = asset | {key: text_in(asset.get(key)) for key in ("type", "name", "uri")}
            asset["ext"] = text_in(asset.get("ext")).lower().rpartition(".")[2] or "unknown"
            if embedded := embedded_path(asset["uri"]):
                asset["uri"] = self._uri(asset_path(embedded), asset_path(embedded))
            # The specification allows one main asset of a type.
            if asset["name"] == "main" and any(
                (each["type"], each["name"]) == (asset["type"], "main") for each in assets
            ):
                asset["name"] = f"main {len(assets)}"
            assets.append(asset)
        if avatars.AVATAR_FILE in self._files:
            assets[0]["uri"] = self._uri(avatars.AVATAR_FILE, f"{ASSETS_FOLDER}icon/images/main.png")
        return assets

    def carry(self, path: str) -> str | Binary:
        content = self._files[path]
        if (
            path not in self._held
            and self._beside
            and (len(content) > LARGEST_INLINE or path.startswith(ASSETS_FOLDER))
        ):
            # A name of its own could be taken for a card's or a config's.
            self._uri(path, path if path.startswith(ASSETS_FOLDER) else f"{carried.EXTENSION}/{digest(content)}")
        if path in self._held:
            return Binary(sha256=digest(content))
        with suppress(UnicodeDecodeError):
            if b"\0" not in content:
                return content.decode()
        return Binary(content)

    def _is_available(self, asset: Json) -> bool:
        """Frontends refuse a card that names an asset which it lacks."""
        uri = text_in(asset.get("uri"))
        return asset_path(embedded_path(uri)) in self._files if embedded_path(uri) else bool(uri)

    def _uri(self, path: str, entry: str) -> str:
        content = self._files[path]
        self._held.add(path)
        if not self._beside:
            media_type = avatars.picture_type(content) or "application/octet-stream"
            return f"data:{media_type};base64,{base64.b64encode(content).decode()}"
        entry = re.sub(r"[^ -~]", "_", entry)
        if self.entries.get(entry, content) != content:
            folder, _, name = entry.rpartition("/")
            entry = f"{folder}/{digest(content)[:12]}-{name}"
        self.entries[entry] = content
        return EMBEDDED + entry


def _document(version: int, data: Json, own: Carried | None) -> Json:
    extensions = data["extensions"] | ({carried.EXTENSION: msgspec.to_builtins(own)} if own else {})
    return {"spec": f"chara_card_v{version}", "spec_version": f"{version}.0", "data": data | {"extensions": extensions}}


def _backfill(v3: Json, own: Carried | None) -> Json:
    """For readers of V2, and by the fields at the top for those of V1."""
    data = {key: value for key, value in v3.items() if key not in (*fields.V3_FIELDS, "group_only_greetings")}
    data["creator_notes"] = f"{data['creator_notes']}\n\n{BACKFILL_WARNING}".strip()
    if "character_book" in data:
        data["character_book"] = books.without_decorators(data["character_book"])
    own = own and msgspec.structs.replace(own, digests=carried.digests_of(data))
    return {field: data[field] for field in fields.V1_FIELDS} | _document(2, data, own)


def _zipped(entries: dict[str, bytes]) -> bytes:
    written = io.BytesIO()
    with zipfile.ZipFile(written, "w") as archive:
        for path, content in entries.items():
            method = zipfile.ZIP_STORED if avatars.picture_type(content) else zipfile.ZIP_DEFLATED
            archive.writestr(zipfile.ZipInfo(path), content, method, compresslevel=1)
    return written.getvalue()
