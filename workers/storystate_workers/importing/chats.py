"""SillyTavern's chat files: a header, and then a JSON object for each message, on a line each or in an array."""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from typing import Any

import msgspec
from msgspec import Struct

from storystate import exact_json
from storystate.contracts.importing import ChatLine, Swipe
from storystate.contracts.limits import Limits
from storystate.contracts.messages import MessageRole
from storystate.errors import Invalid, TooLarge
from storystate_workers.engine.texts import read_json, read_text
from storystate_workers.importing.documents import listed, mended, object_in, whole_number

# An import is one commit, and Redis serves nobody else while it applies one.
MOST_TURNS = 5_000

Date = str | int | None

_HEADER_KEYS = {"chat_metadata", "user_name", "character_name"}
# What a message's `extra` and the header's `chat_metadata` may hold that shapes the story.
_EXTRAS = {"image": "pictures", "media": "pictures", "file": "files", "files": "files", "reasoning": "reasoning"}
_METADATA = {"note_prompt": "author's note", "variables": "variables", "world_info": "lorebook", "scenario": "scenario"}
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
# As milliseconds, a number this short would lie in 1970.
_DIGITS_OF_SECONDS = 10
# Besides ISO 8601 and milliseconds, versions have written `May 2, 2024 3:07pm` and `2024-5-2 @15h 07m 09s 120ms`.
_FORMATS_WITHOUT_SPACES = ("%B%d,%Y%I:%M%p", "%Y-%m-%d@%Hh%Mm%Ss%fms", "%Y-%m-%d@%Hh%Mm%Ss")


class SwipeInfo(Struct):
    send_date: Date = None


class Said(Struct):
    mes: str
    name: str | None = None
    is_user: bool | None = None
    is_system: bool | None = None
    send_date: Date = None
    swipes: list[str | None] | None = None
    swipe_id: int | None = None
    swipe_info: list[SwipeInfo | None] | None = None


def read(content: bytes, limits: Limits, notes: list[str] | None = None) -> list[ChatLine]:
    notes = [] if notes is None else notes
    lines: list[ChatLine] = []
    turns, undated, left_out = 0, [], set()
    for place, document in _documents(mended(content, notes), limits):
        if not lines and _is_header(document):
            left_out |= _named(document.get("chat_metadata"), _METADATA)
            continue
        try:
            said = msgspec.convert(_as_sillytavern_writes(document), Said, strict=False)
        except ValueError as error:
            raise Invalid(f"{place.capitalize()} of the chat is not a SillyTavern message: {error}.") from None
        lines.append(_line(said, is_narration=object_in(document.get("extra")).get("type") == "narrator"))
        left_out |= _named(document.get("extra"), _EXTRAS)
        if said.send_date and not _time(said.send_date):
            undated.append(f"{place} ({said.send_date!r:.50})")
        if (turns := turns + len(lines[-1].swipes)) > MOST_TURNS:
            raise TooLarge(
                f"One import may have {MOST_TURNS:,} messages, counting each swipe. "
                f"Split the file before {place}, and send the later parts with `?append=true`."
            )
    if not lines:
        raise Invalid("The chat has no messages. Send a SillyTavern chat's JSONL file as the raw body.")
    if undated:
        notes.append(f"A `send_date` that is unreadable or ambiguous was left out: {listed(undated)}.")
    if left_out:
        notes.append(f"Only the messages' texts were imported, and not the chat's {', '.join(sorted(left_out))}.")
    return lines


def _documents(content: bytes, limits: Limits) -> Iterator[tuple[str, Any]]:
    whole = read_text("The chat", content)
    if whole.lstrip().startswith("["):
        items = read_json("The chat", content, limits.json_depth)
        yield from ((f"item {number}", item) for number, item in enumerate(items, 1))
        return
    # JSON strings may hold the other characters that `splitlines` breaks at.
    for number, text in enumerate(re.split(r"\r\n?|\n", whole), 1):
        if not text.strip():
            continue
        try:
            yield f"line {number}", exact_json.decode(text.encode(), limits.json_depth)
        except exact_json.BadJson as error:
            raise Invalid(f"Line {number} of the chat is {error}. Each line must be one JSON object.") from None


def _named(held: Any, names: dict[str, str]) -> set[str]:
    return {name for key, name in names.items() if object_in(held).get(key)}


def _as_sillytavern_writes(document: Any) -> Any:
    """Chub wraps each text in an object, and other programs write whole numbers as decimals."""
    if not isinstance(document, dict):
        return document
    said = document | {"swipe_id": whole_number(document.get("swipe_id"), -1), "send_date": _date(document)}
    if "mes" in said:
        said["mes"] = _text(said["mes"])
    if isinstance(swipes := said.get("swipes"), list):
        said["swipes"] = list(map(_text, swipes))
    if isinstance(infos := said.get("swipe_info"), list):
        said["swipe_info"] = [{"send_date": _date(object_in(info))} for info in infos]
    return said


def _text(written: Any) -> Any:
    return written.get("message", written) if isinstance(written, dict) else written


def _date(holder: dict[str, Any]) -> Date:
    written = holder.get("send_date")
    return whole_number(written, 0) if isinstance(written, Decimal) else str(written) if written else None


def _is_header(document: Any) -> bool:
    return isinstance(document, dict) and "mes" not in document and not _HEADER_KEYS.isdisjoint(document)


def _line(said: Said, *, is_narration: bool) -> ChatLine:
    sent, texts = _time(said.send_date), said.swipes or []
    times = dict(enumerate(info and _time(info.send_date) for info in said.swipe_info or ()))
    swipes = [Swipe(text or "", times.get(index) or sent) for index, text in enumerate(texts)]
    chosen = said.swipe_id
    if chosen is None or not 0 <= chosen < len(swipes):
        chosen = texts.index(said.mes) if said.mes in texts else len(swipes)
    # An edit may have reached `mes` alone.
    swipes[chosen : chosen + 1] = [Swipe(said.mes, sent)]
    role: MessageRole = "user" if said.is_user else "system" if said.is_system or is_narration else "assistant"
    return ChatLine(role, said.name, swipes, chosen, hidden=bool(said.is_system))


def _time(written: Date) -> datetime | None:
    """A time without a zone is taken as UTC, which keeps it as it was shown."""
    if not (text := str(written or "").strip()):
        return None
    with suppress(ValueError, OverflowError):
        if text.isdecimal():
            return _EPOCH + timedelta(milliseconds=int(text) * (1000 if len(text) <= _DIGITS_OF_SECONDS else 1))
        moment = datetime.fromisoformat(text)
        return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
    for form in _FORMATS_WITHOUT_SPACES:
        with suppress(ValueError):
            return datetime.strptime("".join(text.split()), form).replace(tzinfo=UTC, microsecond=0)
    return None
