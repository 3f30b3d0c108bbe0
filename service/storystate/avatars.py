"""A character's picture."""

import re
import struct
from collections.abc import Container, Iterator
from io import BytesIO
from typing import Any

from storystate.cards import asset_path, embedded_path, text_in

AVATAR_FILE = "avatar.png"
PNG_SIGNATURE = b"\x89PNG\r\n\x1a\n"

# Not SVG, which can hold scripts.
_PICTURE = re.compile(
    rb"(?P<png>\x89PNG\r\n\x1a\n)|(?P<jpeg>\xff\xd8\xff)|(?P<gif>GIF8)|(?P<webp>RIFF....WEBP)|(?P<avif>....ftypavi[fs])",
    re.DOTALL,
)
# Those that say how the picture looks, an animated one too. Any other may hold a card.
_PICTURE_CHUNKS = frozenset(b"IHDR PLTE IDAT IEND tRNS gAMA cHRM sRGB iCCP cICP sBIT bKGD pHYs acTL fcTL fdAT".split())
_CHUNK_HEAD = struct.Struct(">I4s")
_CHECKSUM_BYTES = 4


def avatar_path(paths: Container[str], assets: Any) -> str | None:
    """`assets` are those of the character's card."""
    icon = main_icon(assets) or {}
    candidates = (AVATAR_FILE, asset_path(embedded_path(text_in(icon.get("uri")))))
    return next((path for path in candidates if path in paths), None)


def main_icon(assets: Any) -> dict[str, Any] | None:
    listed = assets if isinstance(assets, list) else ()
    icons = [asset for asset in listed if isinstance(asset, dict) and asset.get("type") == "icon"]
    return min(icons, key=lambda icon: icon.get("name") != "main", default=None)


def picture_type(content: bytes) -> str | None:
    found = _PICTURE.match(content)
    return f"image/{found.lastgroup}" if found else None


def bare_png(content: bytes) -> bytes:
    """The picture alone, since a card's PNG holds the whole definition. No pixel is decoded."""
    picture = BytesIO()
    picture.write(PNG_SIGNATURE)
    for kind, chunk in _chunks(content):
        if kind in _PICTURE_CHUNKS:
            picture.write(chunk)
    return picture.getvalue()


def _chunks(content: bytes) -> Iterator[tuple[bytes, bytes]]:
    start, kind = len(PNG_SIGNATURE), b""
    while kind != b"IEND" and start + _CHUNK_HEAD.size <= len(content):
        length, kind = _CHUNK_HEAD.unpack_from(content, start)
        end = start + _CHUNK_HEAD.size + length + _CHECKSUM_BYTES
        yield kind, content[start:end]
        start = end
