"""The card in a PNG's text chunks. The picture itself is never decoded."""

import base64
import io
import struct
import zlib
from contextlib import suppress

from PIL import PngImagePlugin

from storystate.avatars import PNG_SIGNATURE
from storystate.errors import Invalid

SIGNATURE = PNG_SIGNATURE
# In order of preference. Writers of V3 add `chara` for older readers.
KEYWORDS = ("ccv3", "chara")
# NovelAI's lorebooks.
BOOK_KEYWORD = "naidata"
ASSET_PREFIX = "chara-ext-asset_"

_TEXT_CHUNKS = (b"tEXt", b"zTXt", b"iTXt")
_CHECKSUM_BYTES = 4


def card_in(image: bytes, most_bytes: int) -> bytes:
    return contents(image, most_bytes, [])[0]


def contents(image: bytes, most_bytes: int, notes: list[str]) -> tuple[bytes, dict[str, bytes]]:
    """The card, and the assets beside it by their paths."""
    try:
        texts = _texts(image, most_bytes, notes)
    except struct.error:
        raise Invalid("The PNG is damaged or cut short. Download the card again.") from None
    except (SyntaxError, OSError, ValueError) as error:
        raise Invalid(f"The PNG is damaged or cut short ({error}). Download the card again.") from None
    written = {keyword.lower(): keyword for keyword in texts}
    keyword = next((written[keyword] for keyword in (*KEYWORDS, BOOK_KEYWORD) if keyword in written), None)
    if keyword is None:
        raise Invalid(
            "The PNG holds no character card: it has no `ccv3` or `chara` text. "
            "Image editors and chat apps remove it, so use the original file."
        )
    if texts[keyword].startswith("rcc||"):
        raise Invalid("The PNG's card is encrypted by RisuAI. Export it from there as a V3 PNG or a CHARX.")
    assets = {
        name.removeprefix(ASSET_PREFIX).removeprefix(":"): _decoded(name, text)
        for name, text in texts.items()
        if name.startswith(ASSET_PREFIX)
    }
    return _decoded(keyword, texts[keyword]), assets


def _decoded(keyword: str, text: str) -> bytes:
    # The decoder skips what it does not know, so it would make nonsense of plain JSON. It reads both alphabets.
    if not text.lstrip().startswith("{"):
        with suppress(ValueError):
            return base64.urlsafe_b64decode(text + "==")
    raise Invalid(f"The PNG's `{keyword}` text is not base64. Export the card again.")


def _texts(image: bytes, most_bytes: int, notes: list[str]) -> dict[str, str]:
    """`Image.open` would decode every pixel to reach the text that follows them."""
    # This process reads one file and ends, so Pillow's global limit can be the tenant's.
    PngImagePlugin.MAX_TEXT_CHUNK = most_bytes
    PngImagePlugin.MAX_TEXT_MEMORY = len(image) + 2 * most_bytes
    file = io.BytesIO(image)
    file.seek(len(SIGNATURE))
    stream = PngImagePlugin.PngStream(file)
    while True:
        kind, start, length = stream.read()
        if kind == b"IEND":
            return {keyword: str(text) for keyword, text in stream.im_text.items()}
        if kind in _TEXT_CHUNKS:
            data = stream.call(kind, start, length)
            # A program that patches a card may leave the old checksum, so this is no reason to refuse it.
            if file.read(_CHECKSUM_BYTES) != zlib.crc32(data, zlib.crc32(kind)).to_bytes(_CHECKSUM_BYTES):
                notes.append("A text in the PNG does not match its checksum, so the card may be damaged.")
        file.seek(start + length + _CHECKSUM_BYTES)
