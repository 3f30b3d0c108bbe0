"""Small files of each kind that can be imported."""

import io
import json
import zipfile
from base64 import b64encode

from PIL import Image, PngImagePlugin

from tests.harness.clients import ok


def zipped(files):
    """`files` maps a name or a ZipInfo to text or bytes."""
    written = io.BytesIO()
    with zipfile.ZipFile(written, "w", zipfile.ZIP_DEFLATED) as archive:
        for entry, content in files.items():
            archive.writestr(entry, content)
    return written.getvalue()


def card(version=2, **fields):
    data = {"name": "Odile", "description": "{{char}} keeps an inn for {{user}}.", "first_mes": "Wipe your boots."}
    return {"spec": f"chara_card_v{version}", "spec_version": f"{version}.0", "data": data | fields}


class Verbatim(str):
    """A text for `picture` to write as it is."""


def picture(compressed=False, **cards):
    texts, written = PngImagePlugin.PngInfo(), io.BytesIO()
    for keyword, document in cards.items():
        encoded = b64encode(json.dumps(document, ensure_ascii=False).encode()).decode()
        texts.add_text(keyword, document if isinstance(document, Verbatim) else encoded, zip=compressed)
    Image.new("RGB", (4, 4)).save(written, "PNG", pnginfo=texts)
    return written.getvalue()


def send(author, body, character="odile", **params):
    content = body if isinstance(body, bytes) else json.dumps(body).encode()
    return author.post(f"/characters/{character}/import", content=content, params=params)


def paths(answer):
    return [file["path"] for file in ok(answer)["files"]]


def text_of(author, path):
    return author.get(f"/characters/odile/files/{path}").text
