"""How a character presents itself. Its config says so, and the card that it came from fills the gaps."""

import unicodedata
from collections.abc import Mapping
from functools import cache
from typing import TYPE_CHECKING, Any

import msgspec
from msgspec import Raw, Struct

from storystate.card_macros import as_plain_text, with_name

if TYPE_CHECKING:
    # The sandboxes that read and write cards have no use for Redis.
    from storystate.storage.tenancy.characters import CharacterFiles

CARD_FILE = "card.json"
ASSETS_FOLDER = "assets/"
# The specification spells it so.
EMBEDDED = "embeded://"
# Of commas, or of either opening bracket.
MOST_IN_A_FIELD, MOST_IN_A_CARD = 100_000, 1_000_000

_NULL = Raw(b"null")


class Front(Struct):
    """The fields of a card that are no part of its definition. Any may be of a wrong type."""

    name: Any = None
    nickname: Any = None
    first_mes: Any = None
    alternate_greetings: Any = None
    tags: Any = None
    creator: Any = None
    creator_notes: Any = None
    creator_notes_multilingual: Any = None
    assets: Any = None
    character_version: Any = None


class _Card(Struct):
    data: Raw = _NULL


class _Presented(Front):
    """Those of a config."""

    greetings: Any = None


@cache
def _unread(kind: type[Front]) -> type[Struct]:
    """With the same fields, each left as its text."""
    return msgspec.defstruct("Unread", [(name, Raw, Raw()) for name in kind.__struct_fields__])


def display_name(config: Mapping[str, Any], character_id: str) -> str:
    """What `{{char}}` stands for."""
    return text_in(config.get("nickname")) or text_in(config.get("name")) or character_id


def greetings(config: Mapping[str, Any], card: Front) -> list[str]:
    """The config's greetings, with their macros.

    An import writes them as plain text, for frontends to show. One that is still as imported gets its macros back.
    """
    called = text_in(card.nickname) or " ".join(text_in(card.name).split())
    as_written: dict[str, list[str]] = {}
    for text in [*texts_in(card.first_mes), *texts_in(card.alternate_greetings)]:
        as_written.setdefault(as_plain_text(text, called), []).append(with_name(text, called))
    return [as_written[text].pop(0) if as_written.get(text) else text for text in texts_in(config.get("greetings"))]


async def read_greetings(files: "CharacterFiles") -> list[str]:
    """`greetings` for a saved character."""
    return greetings(config_of(files), await read_front(files))


def config_of(files: "CharacterFiles") -> dict[str, Any]:
    """Only the fields that present the character."""
    return _fields_in(files.record.view.config, _Presented)


async def read_front(files: "CharacterFiles") -> Front:
    return front_of(await files.read(CARD_FILE)) if CARD_FILE in files.index else Front()


def front_of(content: bytes) -> Front:
    """An author may have a file of this name that is no card."""
    if _is_crowded(content, MOST_IN_A_CARD):
        return Front()
    try:
        data = msgspec.json.decode(content, type=_Card).data
        return Front(**_fields_in(content if data == _NULL else data, Front))
    except (ValueError, RecursionError):
        return Front()


def _fields_in(document: bytes | Raw, kind: type[Front]) -> dict[str, Any]:
    """One of very many values or macros is passed over, since building it would stop the process for seconds."""
    unread = msgspec.json.decode(document, type=_unread(kind))
    texts = {name: bytes(getattr(unread, name)) for name in kind.__struct_fields__}
    return {
        name: msgspec.json.decode(text)
        for name, text in texts.items()
        if text and not _is_crowded(text, MOST_IN_A_FIELD)
    }


def _is_crowded(text: bytes, most: int) -> bool:
    return len(text) > most and any(text.count(mark) > most for mark in b",[{")


def embedded_path(uri: str) -> str:
    """Where a card's container holds an asset. Empty for one that lies elsewhere."""
    scheme = next((each for each in (EMBEDDED, "embedded://", "__asset:") if uri.startswith(each)), None)
    return portable_path(uri.removeprefix(scheme)) if scheme else ""


def portable_path(path: str) -> str:
    """Windows PowerShell writes backslashes, tar writes `./`, and macOS takes accents off their letters."""
    return unicodedata.normalize("NFC", path).replace("\\", "/").removeprefix("./")


def asset_path(embedded: str) -> str:
    """Where the character holds it."""
    return ASSETS_FOLDER + embedded.removeprefix(ASSETS_FOLDER)


def text_in(value: Any) -> str:
    return value.strip() if isinstance(value, str) else ""


def texts_in(value: Any) -> list[str]:
    """Those of a list that are not blank. One text stands for a list of one."""
    return list(filter(None, map(text_in, value if isinstance(value, list) else [value])))
