"""Tells the kinds of file apart by their content."""

import codecs
import importlib
from functools import partial
from pathlib import Path
from typing import Any

import msgspec

from storystate.avatars import picture_type
from storystate.cards import CARD_FILE
from storystate.contracts.characters import CONFIG_FILE
from storystate.contracts.limits import Limits
from storystate.errors import Invalid, Problem, TooLarge
from storystate_workers.engine.texts import Unreadable
from storystate_workers.importing import (
    archives,
    backyard,
    cards,
    carried,
    chats,
    foreign_books,
    foreign_cards,
    lorebooks,
    png,
    unplayed,
)
from storystate_workers.importing.assets import Blob
from storystate_workers.importing.characters import project_of
from storystate_workers.importing.documents import listed, read_document
from storystate_workers.importing.messages import Lore, Parsed, Project, ReadCharacter, ReadChat
from storystate_workers.sandboxes.child import Engine, Host

KINDS = "Send a character's zip, a Character Card (JSON, PNG, CHARX or BYAF) or a lorebook's JSON as the raw body."

_OWN = f'"{carried.EXTENSION}"'.encode()
_REQUEST = msgspec.msgpack.Decoder(ReadCharacter | ReadChat)


class ImportEngine(Engine):
    def handle(self, request: bytes, host: Host) -> Parsed[Any]:
        asked = _REQUEST.decode(request)
        notes: list[str] = []
        try:
            read = (
                chats.read(asked.content, asked.limits, notes) if isinstance(asked, ReadChat) else _read(asked, notes)
            )
            return Parsed(read, notes=list(dict.fromkeys(notes)))
        except Unreadable as error:
            return Parsed(problem=Invalid(str(error)).document())
        except Problem as problem:
            return Parsed(problem=problem.document())


def _read(request: ReadCharacter, notes: list[str]) -> Project | Lore:
    content, limits = request.content, request.limits
    if content.startswith(png.SIGNATURE):
        text, assets = png.contents(content, limits.file_bytes, notes)
        document = _document("The card in the image", text, limits, notes)
        if _is_card(document) or not lorebooks.is_lorebook(document):
            return project_of(document, {path: Blob.of(each) for path, each in assets.items()}, limits, notes, content)
    elif archives.is_zip(content):
        return _read_zip(archives.Archive(content, limits), limits, notes)
    elif kind := picture_type(content):
        raise Invalid(
            f"The body is a {kind.removeprefix('image/').upper()} picture, and only a PNG holds a card. "
            "Sites and chat apps convert pictures, so download the original file."
        )
    elif b"{" in content[:100]:
        document = _document("The body", content, limits, notes)
    else:
        raise Invalid(f"The body is not a zip, a PNG or a JSON object. {KINDS}")
    if _is_card(document):
        return project_of(document, {}, limits, notes)
    if not lorebooks.is_lorebook(book := foreign_books.as_book(document, notes)):
        raise Invalid(f"The JSON has neither a card's `spec` nor a lorebook's `entries`. {KINDS}")
    lore = lorebooks.standalone(book, request.lorebook_name, request.character_name)
    notes += unplayed.in_book(lorebooks.book_in(book))
    return lore


def _read_zip(archive: archives.Archive, limits: Limits, notes: list[str]) -> Project:
    is_backyard = archive.has(backyard.MANIFEST_FILE) and not archive.has(CONFIG_FILE, CARD_FILE)
    archive.enter(*([backyard.MANIFEST_FILE] if is_backyard else [CONFIG_FILE, CARD_FILE]))
    if archive.outside:
        notes.append(f"Files outside the character's folder were left out: {listed(archive.outside)}.")
    if CONFIG_FILE in archive.entries:
        return Project(archive.read_all())
    blobs = {path: Blob(entry.file_size, partial(archive.read, path)) for path, entry in archive.entries.items()}

    def document_at(path: str) -> Any:
        blobs.pop(path, None)
        return _document(path, archive.read(path), limits, notes)

    document = backyard.card_in(document_at, notes) if is_backyard else document_at(CARD_FILE)
    return project_of(document, blobs, limits, notes)


def _document(what: str, content: bytes, limits: Limits, notes: list[str]) -> Any:
    # Escapes and indentation shrink once it is read, and files that it carries are taken out. Nothing else does.
    if len(content) - content.count(b" ") > 2 * limits.file_bytes and b"base64" not in content and _OWN not in content:
        raise TooLarge(f"{what} is larger than {limits.file_bytes:,} bytes (limit file_bytes).")
    return read_document(what, content, limits.json_depth, notes)


def _is_card(document: Any) -> bool:
    return cards.is_card(foreign_cards.as_card(document))


def load(cache: Path) -> ImportEngine:
    # A confined child can open no file, so what Python would import on first use is imported now.
    for encoding in ("utf-8-sig", "cp437"):
        codecs.lookup(encoding)
    importlib.import_module("_strptime")
    return ImportEngine()
