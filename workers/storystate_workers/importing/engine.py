"""Tells the kinds of file apart by their content."""

import codecs
import importlib
from pathlib import Path
from typing import Any

import msgspec

from storystate.contracts.characters import CONFIG_FILE
from storystate.errors import Invalid, Problem
from storystate_workers.engine.texts import Unreadable, read_json
from storystate_workers.importing import archives, cards, chats, lorebooks, png
from storystate_workers.importing.messages import Lore, Parsed, Project, ReadCharacter, ReadChat
from storystate_workers.sandboxes.child import Engine, Host

KINDS = "Send a character's zip, a Character Card (JSON, PNG or CHARX) or a lorebook's JSON as the raw body."

_REQUEST = msgspec.msgpack.Decoder(ReadCharacter | ReadChat)


class ImportEngine(Engine):
    def handle(self, request: bytes, host: Host) -> Parsed[Any]:
        asked = _REQUEST.decode(request)
        try:
            return Parsed(chats.read(asked.content, asked.limits) if isinstance(asked, ReadChat) else _read(asked))
        except Unreadable as error:
            return Parsed(problem=Invalid(str(error)).document())
        except Problem as problem:
            return Parsed(problem=problem.document())


def _read(request: ReadCharacter) -> Project | Lore:
    content, depth = request.content, request.limits.json_depth
    if content.startswith(png.SIGNATURE):
        card = read_json("The card in the image", png.card_in(content, request.limits.file_bytes), depth)
        return Project(cards.files_of(card) | {"avatar.png": content})
    if archives.is_zip(content):
        files = archives.unpack(content, request.limits, markers=(CONFIG_FILE, cards.CARD_FILE))
        if CONFIG_FILE in files:
            return Project(files)
        assets = {path: asset for path, asset in files.items() if path.startswith("assets/")}
        return Project(cards.files_of(read_json(cards.CARD_FILE, files[cards.CARD_FILE], depth)) | assets)
    if b"{" not in content[:100]:
        raise Invalid(f"The body is not a zip, a PNG or a JSON object. {KINDS}")
    document = read_json("The body", content, depth)
    if cards.is_card(document):
        return Project(cards.files_of(document))
    if lorebooks.is_lorebook(document):
        return lorebooks.standalone(document, request.lorebook_name, request.character_name)
    raise Invalid(f"The JSON has neither a card's `spec` nor a lorebook's `entries`. {KINDS}")


def load(cache: Path) -> ImportEngine:
    # A confined child can open no file, so what Python would import on first use is imported now.
    for encoding in ("utf-8-sig", "cp437"):
        codecs.lookup(encoding)
    importlib.import_module("_strptime")
    return ImportEngine()
