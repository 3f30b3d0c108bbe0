"""Moderating one reply: the user's messages before it, its stream piece by piece, and the whole at its end."""

import asyncio
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator

from storystate.models.completion import Json
from storystate.models.moderation import Moderator
from storystate.waiting import set_or_timed_out

# A piece is checked once it is this long, or has waited this long.
PIECE_CHARACTERS, PIECE_SECONDS = 200, 1
# The end of a piece waits for the next, since it may be the first half of something that is flagged.
HELD_BACK_CHARACTERS = 60
# How much of what came before a piece is checked with it.
CONTEXT_CHARACTERS = 1000
# In a message, these hold no words of the model's.
_NOT_WORDS = frozenset({"role", "name", "id", "type", "format", "signature", "thought_signature", "data"})


class Flagged(Exception):
    """The reply must be neither shown nor kept."""


class Screen:
    """Without a moderator it lets everything through at once."""

    def __init__(
        self, moderator: Moderator | None, send: Callable[[Json], None], interrupt: Callable[[Exception], None]
    ) -> None:
        # Whether any of the model's words have gone to the client.
        self.has_sent = False
        # The text that the reply goes on with.
        self.begun = ""
        self._moderator = moderator
        self._send = send
        self._interrupt = interrupt
        # By field, such as `content` and `reasoning`: what was streamed, and how much of it has been checked.
        self._texts = defaultdict[str, str](str)
        self._checked = defaultdict[str, int](int)
        # Each chunk with the length of all texts up to its end, or 0 if it has none.
        self._held = deque[tuple[Json, int]]()
        self._length = self._cleared = 0
        self._has_piece = asyncio.Event()
        self._checking: asyncio.Task[None] | None = None
        self._failure: Exception | None = None

    async def check_messages(self, texts: Iterable[str]) -> None:
        if self._moderator:
            await self._moderator.refuse_flagged("message", *texts)

    def take(self, chunk: Json) -> None:
        if self._moderator is None:
            self._send(chunk)
            return
        for part in _split(chunk):
            words = _words(part["choices"][0]["delta"]) if part["choices"] else {}
            for name, text in words.items():
                self._texts[name] += text
                self._length += len(text)
            self._held.append((part, self._length if words else 0))
        self._release(self._cleared - HELD_BACK_CHARACTERS)
        if self._length - self._cleared >= PIECE_CHARACTERS:
            self._has_piece.set()
        if self._checking is None:
            self._checking = asyncio.create_task(self._check_pieces(self._moderator))

    async def check_reply(self, answer: Json) -> None:
        """Sends the rest of the stream, or raises `Flagged`."""
        if self._moderator is None:
            return
        self.close()
        if self._failure:
            raise self._failure
        words = _words(answer["choices"][0]["message"])
        continued = self.begun[-CONTEXT_CHARACTERS:] + words.get("content", "") if self.begun else ""
        # The stream also has what the answer lacks, such as the reasoning of earlier rounds.
        if await self._moderator.flags(*words.values(), *self._texts.values(), continued):
            raise Flagged
        self._release(self._length)

    def close(self) -> None:
        if self._checking:
            self._checking.cancel()

    async def _check_pieces(self, moderator: Moderator) -> None:
        try:
            while self._length > max(self._cleared, HELD_BACK_CHARACTERS):
                await set_or_timed_out(self._has_piece, PIECE_SECONDS)
                self._has_piece.clear()
                length = self._length
                if await moderator.flags(*self._next_piece()):
                    raise Flagged
                self._cleared = length
                self._release(length - HELD_BACK_CHARACTERS)
            self._checking = None
        except Exception as failure:
            self._failure = failure
            self._interrupt(failure)

    def _next_piece(self) -> Iterator[str]:
        for name, text in self._texts.items():
            if (checked := self._checked[name]) < len(text):
                self._checked[name] = len(text)
                before = (self.begun if name == "content" else "") + text[:checked]
                yield before[-CONTEXT_CHARACTERS:] + text[checked:]

    def _release(self, length: int) -> None:
        while self._held and self._held[0][1] <= max(0, length):
            chunk, _ = self._held.popleft()
            self.has_sent = self.has_sent or bool(chunk["choices"])
            self._send(chunk)


def _split(chunk: Json) -> Iterator[Json]:
    """A long chunk's text in parts, so that not all of it waits for its end."""
    choice = chunk["choices"][0] if chunk["choices"] else {}
    delta, size = choice.get("delta", {}), HELD_BACK_CHARACTERS
    if not isinstance(text := delta.get("content"), str) or len(text) <= size or choice.get("logprobs"):
        yield chunk
        return
    for start in range(0, len(text), size):
        part = ({} if start else delta) | {"content": text[start : start + size]}
        yield chunk | {"choices": [choice | {"delta": part}]}


def _words(message: Json) -> dict[str, str]:
    found = {name: "".join(_strings(value)) for name, value in message.items() if name not in _NOT_WORDS}
    return {name: text for name, text in found.items() if text}


def _strings(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict):
        yield from _words(value).values()
    elif isinstance(value, list):
        for each in value:
            yield from _strings(each)
