"""SillyTavern's chat files: a header, and then one JSON object on a line for each message."""

import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Any

import msgspec
from msgspec import Struct

from storystate import exact_json
from storystate.contracts.importing import ChatLine, Swipe
from storystate.contracts.limits import Limits
from storystate.contracts.messages import MessageRole
from storystate.errors import Invalid, TooLarge
from storystate_workers.engine.texts import read_text

# An import is one commit, and Redis serves nobody else while it applies one.
MOST_TURNS = 5_000

Date = str | int | None

_HEADER_KEYS = {"chat_metadata", "user_name", "character_name"}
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


def read(content: bytes, limits: Limits) -> list[ChatLine]:
    lines: list[ChatLine] = []
    turns = 0
    # JSON strings may hold the other characters that `splitlines` breaks at.
    for number, text in enumerate(re.split(r"\r\n?|\n", read_text("The chat", content)), 1):
        if not text.strip():
            continue
        try:
            document = exact_json.decode(text.encode(), limits.json_depth)
            if lines or not _is_header(document):
                lines.append(_line(msgspec.convert(document, Said, strict=False)))
                turns += len(lines[-1].swipes)
        except exact_json.BadJson as error:
            raise Invalid(f"Line {number} of the chat is {error}. Each line must be one JSON object.") from None
        except ValueError as error:
            raise Invalid(f"Line {number} of the chat is not a SillyTavern message: {error}.") from None
        if turns > MOST_TURNS:
            raise TooLarge(
                f"One import may have {MOST_TURNS:,} messages, counting each swipe. "
                f"Split the file before line {number}, and send the later parts with `?append=true`."
            )
    if not lines:
        raise Invalid("The chat has no messages. Send a SillyTavern chat's JSONL file as the raw body.")
    return lines


def _is_header(document: Any) -> bool:
    return isinstance(document, dict) and "mes" not in document and not _HEADER_KEYS.isdisjoint(document)


def _line(said: Said) -> ChatLine:
    sent, texts = _time(said.send_date), said.swipes or []
    times = dict(enumerate(info and _time(info.send_date) for info in said.swipe_info or ()))
    swipes = [Swipe(text or "", times.get(index) or sent) for index, text in enumerate(texts)]
    chosen = said.swipe_id
    if chosen is None or not 0 <= chosen < len(swipes):
        chosen = texts.index(said.mes) if said.mes in texts else len(swipes)
    # An edit may have reached `mes` alone.
    swipes[chosen : chosen + 1] = [Swipe(said.mes, sent)]
    role: MessageRole = "user" if said.is_user else "system" if said.is_system else "assistant"
    return ChatLine(role, said.name, swipes, chosen)


def _time(written: Date) -> datetime | None:
    """A time without a zone is taken as UTC, which keeps it as it was shown."""
    # The second is what JavaScript's date libraries print for a date that they could not read.
    if (text := str(written or "").strip()).lower() in ("", "invalid date"):
        return None
    with suppress(ValueError, OverflowError):
        if text.isdecimal():
            return _EPOCH + timedelta(milliseconds=int(text) * (1000 if len(text) <= _DIGITS_OF_SECONDS else 1))
        moment = datetime.fromisoformat(text)
        return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
    for form in _FORMATS_WITHOUT_SPACES:
        with suppress(ValueError):
            return datetime.strptime("".join(text.split()), form).replace(tzinfo=UTC, microsecond=0)
    raise ValueError(f"its `send_date` {text[:100]!r} is no date that SillyTavern writes. Use ISO 8601")
