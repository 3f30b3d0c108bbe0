"""The PNG that holds a card."""

import base64
import io
from collections.abc import Mapping
from contextlib import suppress

from PIL import Image, ImageDraw, ImageOps, PngImagePlugin

from storystate.avatars import bare_png, picture_type

FORMATS = ("PNG", "JPEG", "WEBP", "GIF", "AVIF")
MOST_PIXELS = 25_000_000
LONGEST_SIDE = 1536

_END = b"\0\0\0\0IEND\xaeB`\x82"


def as_it_is(avatar: bytes) -> bytes | None:
    """A whole PNG without its card, if that is what the avatar is."""
    return bare if picture_type(avatar) == "image/png" and (bare := bare_png(avatar)).endswith(_END) else None


def stand_in(avatar: bytes) -> bytes:
    """The avatar as a PNG, or a silhouette where there is none that can be read."""
    with suppress(OSError, ValueError, SyntaxError, Image.DecompressionBombError):
        picture = Image.open(io.BytesIO(avatar), formats=FORMATS)
        if picture.width * picture.height <= MOST_PIXELS:
            picture.thumbnail((LONGEST_SIDE, LONGEST_SIDE))
            return _saved(ImageOps.exif_transpose(picture).convert("RGBA"))
    silhouette = Image.new("L", (400, 600), 60)
    for shape in ((120, 140, 280, 300), (40, 330, 360, 800)):
        ImageDraw.Draw(silhouette).ellipse(shape, fill=150)
    return _saved(silhouette.convert("RGB"))


def with_cards(picture: bytes, cards: Mapping[str, bytes]) -> bytes:
    """The chunks go ahead of the pixels, where some readers stop. `cards` are by their keywords."""
    header_end = picture.index(b"IHDR") + 4 + 13 + 4
    written = io.BytesIO()
    written.write(picture[:header_end])
    for keyword, card in cards.items():
        PngImagePlugin.putchunk(written, b"tEXt", keyword.encode(), b"\0", base64.b64encode(card))
    written.write(picture[header_end:])
    return written.getvalue()


def _saved(picture: Image.Image) -> bytes:
    written = io.BytesIO()
    picture.save(written, "PNG")
    return bare_png(written.getvalue())
