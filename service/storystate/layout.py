"""Laying a prompt out: the character's parts among the chat's messages, within the model's window.

These are pure functions. Sizes are in bytes of text, from which a `Window` estimates tokens.
"""

from collections.abc import Iterable, Sequence
from itertools import groupby
from typing import NamedTuple

from msgspec import Raw, Struct
from msgspec.structs import replace

from storystate.contracts.prompts import Priority, PromptPart
from storystate.models.completion import Json
from storystate.models.traits import SEPARATOR, SYSTEM_ROLES

# What a chat template puts around a message.
MESSAGE_BYTES = 32
# Of the room that is left beside what must be sent, the parts leave this much to the chat, if it needs it.
CHAT_SHARE = 1 / 3
NO_ROOM = "The window has no room for it."


class Sent(Struct, gc=False):
    """A message of the chat. One of the client's stays the bytes that it sent."""

    role: str
    message: Raw | Json
    text: str
    size: int


class Layout(NamedTuple):
    messages: list[Raw | Json]
    # All that were given. Those that gave way have no place.
    parts: list[PromptPart]
    # The places of the chat's messages that were left out.
    dropped: range
    size: int
    # Of what can never be left out.
    least_size: int
    least_characters: int


def size_of(text: str) -> int:
    return MESSAGE_BYTES + (len(text) if text.isascii() else len(text.encode()))


def size_of_parts(parts: Iterable[PromptPart]) -> int:
    return sum(size_of(part.text) for part in parts if part.place)


def lay_out(parts: Sequence[PromptPart], chat: Sequence[Sent], room: int | None = None, omitted: int = 0) -> Layout:
    """`omitted` of the chat's oldest messages are left out, and more if it does not fit in `room` even then.

    The chat's opening system messages stay, and so does all from the user's last message on.
    """
    start = next((at for at, sent in enumerate(chat) if sent.role not in SYSTEM_ROLES), len(chat))
    last = _last_of("user", chat)
    end = max(start, _last_of("assistant", chat) or 0) if last is None else last
    first = min(start + omitted, end)
    fixed, older = _size(chat[:start]) + _size(chat[end:]), _size(chat[first:end])
    required = [part for part in parts if part.place and part.priority >= Priority.INSTRUCTIONS]
    least = fixed + size_of_parts(required)
    texts = [*(sent.text for sent in (*chat[:start], *chat[end:])), *(part.text for part in required)]
    characters = least - sum(size_of(text) - MESSAGE_BYTES - len(text) for text in texts)
    if room is not None:
        parts = giving_way(parts, room - fixed, older)
        excess = fixed + older + size_of_parts(parts) - room
        # A cut just before a user's message parts no call from its result, and suits templates that need one first.
        while first < end and (excess > 0 or (first > start and chat[first].role != "user")):
            excess, older, first = excess - chat[first].size, older - chat[first].size, first + 1
    messages = _interleaved(parts, [*chat[:start], *chat[first:]], start)
    return Layout(messages, list(parts), range(start, first), fixed + older + size_of_parts(parts), least, characters)


def giving_way(parts: Sequence[PromptPart], room: int, chat_size: int) -> list[PromptPart]:
    """The parts in their order. Those of the lowest priority lose their place if they share `room` with the chat."""
    room -= size_of_parts(part for part in parts if part.priority >= Priority.INSTRUCTIONS)
    room -= min(chat_size, int(room * CHAT_SHARE))
    chosen = list(parts)
    for at, part in sorted(enumerate(parts), key=lambda numbered: -numbered[1].priority):
        if part.place and part.priority < Priority.INSTRUCTIONS:
            if (size := size_of(part.text)) <= room:
                room -= size
            else:
                chosen[at] = replace(part, place=None, why=NO_ROOM)
    return chosen


def _interleaved(parts: Sequence[PromptPart], chat: Sequence[Sent], start: int) -> list[Raw | Json]:
    """Late parts stand just before the user's last message, so that a change in them leaves the cached prefix whole.

    Depth counts from that message too. What follows it is the beginning of the reply.
    """
    last_user = _last_of("user", chat)
    end = len(chat) if last_user is None else last_user + 1
    spoken = [at for at in range(start, end) if chat[at].role in ("user", "assistant")]
    by_depth = [end, *reversed(spoken)]
    ahead_of: dict[int, list[PromptPart]] = {}
    for part in sorted((part for part in parts if part.place == "depth"), key=lambda part: -part.depth):
        ahead_of.setdefault(by_depth[min(part.depth, len(spoken))], []).append(part)
    ahead_of.setdefault(start if last_user is None else last_user, []).extend(_at(["late"], parts))
    messages = [sent.message for sent in chat]
    for at in sorted(ahead_of, reverse=True):
        messages[at:at] = _messages_of(ahead_of[at])
    return [*_messages_of(_at(["before", "opening", "after"], parts)), *messages]


def _at(places: Sequence[str], parts: Sequence[PromptPart]) -> list[PromptPart]:
    return [part for place in places for part in parts if part.place == place]


def _messages_of(parts: Sequence[PromptPart]) -> list[Json]:
    runs = groupby(parts, lambda part: part.role)
    return [{"role": role, "content": SEPARATOR.join(part.text for part in run)} for role, run in runs]


def _last_of(role: str, chat: Sequence[Sent]) -> int | None:
    return next((at for at in reversed(range(len(chat))) if chat[at].role == role), None)


def _size(chat: Sequence[Sent]) -> int:
    return sum([sent.size for sent in chat])
