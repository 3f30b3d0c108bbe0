"""Reading a chat that a frontend has sent as one user message, for a model that takes only one."""

import re
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from storystate.contracts.chat import Said
from storystate.storage.state.turns import mark_of

# A quotation that has no lines of its own must be this long, and must not be the only one.
LONG_QUOTATION = 12
MOST_OCCURRENCES = 50
LONGEST_LABEL = 80
MOST_MESSAGES = 8

_LABEL = re.compile(rf"[^\n:]{{1,{LONGEST_LABEL}}}:")


class _Quotation(NamedTuple):
    end: int
    text: str
    # Such as "Mara:". None if the quotation does not stand on lines of its own.
    label: str | None


def last_messages(chat: str, replies: Sequence[str], latest: str | None) -> list[Said]:
    """The last of the `replies` that the chat quotes, and the messages after it. Empty if it quotes none.

    `latest` is the reply that the story would go on from anyway.
    """
    chat = _plain(chat)
    found = [quotation for reply in set(map(_plain, replies)) if (quotation := _last_quotation(chat, reply))]
    # A user who cites an old reply is not sending the chat.
    if len(found) < 2 and all(each.label is None and each.text != _plain(latest or "") for each in found):
        return []
    end, text, label = max(found, key=lambda quotation: (quotation.end, len(quotation.text)))
    return [_said("assistant", text), *_following(chat[end:].strip(), label)][-MOST_MESSAGES:]


def _plain(text: str) -> str:
    return text.replace("\r\n", "\n").strip()


def _last_quotation(chat: str, reply: str) -> _Quotation | None:
    if not reply or reply == chat:
        return None
    for start in islice(_occurrences(chat, reply), MOST_OCCURRENCES):
        end = start + len(reply)
        lines = chat[max(0, start - 2 * LONGEST_LABEL) : start].rstrip(" ").split("\n")
        # A speaker's name may stand on the line above.
        label = lines[-1] or next((line for line in lines[-2:-1] if _LABEL.fullmatch(line)), "")
        if (not label or _LABEL.fullmatch(label)) and chat[end : end + LONGEST_LABEL].lstrip(" ")[:1] in ("\n", ""):
            return _Quotation(end, reply, label)
    start = chat.rfind(reply) if len(reply) >= LONG_QUOTATION else -1
    return None if start < 0 else _Quotation(start + len(reply), reply, None)


def _occurrences(chat: str, reply: str) -> Iterator[int]:
    end = len(chat)
    while (end := chat.rfind(reply, 0, end)) >= 0:
        yield end


def _following(rest: str, label: str | None) -> Iterator[Said]:
    """With labels, a later reply that was edited can be told from the user's words around it."""
    if not label or not (users := _LABEL.match(rest)):
        if rest:
            yield _said("user", rest)
        return
    pieces = re.split(rf"^({re.escape(label)}|{re.escape(users[0])})", rest, flags=re.MULTILINE)
    for speaker, text in zip(pieces[1::2], pieces[2::2], strict=True):
        if text.strip():
            yield _said("assistant" if speaker == label else "user", text.strip())


def _said(role: str, text: str) -> Said:
    return Said("user" if role == "user" else "assistant", None, text, mark_of(role, text) or "")
