"""Reading a chat that a frontend has sent as one message, for a model that takes only one."""

import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import accumulate, islice
from typing import NamedTuple

from storystate.contracts.chat import Said
from storystate.storage.state.turns import mark_of

# A shorter reply may be the user's own words. It counts only right after the message that it answered.
LONG_QUOTATION = 12
MOST_OCCURRENCES = 50
LONGEST_LABEL = 80
# Of a message that comes before a quotation, only the end is compared.
COMPARED_CHARACTERS = 200
MOST_MESSAGES = 8

_NAME = f"{{1,{LONGEST_LABEL}}}"
# Such as `<|im_start|>user`, `<user>`, `[Tam]`, `### Tam` or `**Tam:**`.
_LABEL = re.compile(rf"<\|im_start\|>\w+|<\w[^\n>]{_NAME}>|\[[^\n\]]{_NAME}\]:?|#+ [^\n]{_NAME}|[^\n:]{_NAME}:\**")
_CLOSER = r"(?:</\w+>|<\|im_end\|>)"
_LINE_END = re.compile(rf" *+{_CLOSER}? *+(?:\n|\Z)")
_BETWEEN = re.compile(rf"\s*+(?:{_CLOSER}\s*+)?(?:(?:{_LABEL.pattern})\s*+)?")


class Exchange(NamedTuple):
    """A recorded reply, and the message before it if that is known."""

    asked: Said | None
    reply: Said


class _Quotation(NamedTuple):
    start: int
    end: int
    reply: Said
    # Such as "Mara:". None if the quotation does not stand on lines of its own.
    label: str | None
    # The label is on the quotation's first line, and not above it.
    is_beside: bool
    follows_asked: bool


class _Chat:
    """Finds messages whatever their spacing, which frontends change. Places count only the other characters."""

    def __init__(self, text: str) -> None:
        self.text = text.replace("\r\n", "\n").strip()
        words = list(re.finditer(r"\S+", self.text))
        self.letters = "".join(word[0] for word in words)
        self._offsets = [word.start() for word in words]
        self._places = [0, *accumulate(len(word[0]) for word in words)]

    def offset(self, place: int) -> int:
        word = bisect_right(self._places, place) - 1
        return self._offsets[word] + place - self._places[word]

    def occurrences(self, letters: str) -> Iterator[int]:
        """The last first."""
        end = len(self.letters)
        while (end := self.letters.rfind(letters, 0, end)) >= 0:
            yield end

    def start_of(self, said: Said, *, before: int) -> int | None:
        """Where a message begins, if only a speaker's label stands between it and the place `before`."""
        tail = _letters(said.text[-COMPARED_CHARACTERS:])
        found = self.letters.rfind(tail, max(0, before - len(tail) - 2 * LONGEST_LABEL), before) if tail else -1
        end = found + len(tail)
        if found < 0 or not _BETWEEN.fullmatch(self.text, self.offset(end - 1) + 1, self.offset(before)):
            return None
        return max(0, end - len(_letters(said.text)))

    def last_quotation(self, exchange: Exchange) -> _Quotation | None:
        asked, reply = exchange
        letters = _letters(reply.text)
        if not letters or letters == self.letters:
            return None
        # A message cannot quote the reply that it got.
        question = _letters(asked.text) if asked else ""
        asked_at = self.letters.rfind(question) if letters in question else -1
        found = []
        for start in islice(self.occurrences(letters), MOST_OCCURRENCES):
            end = start + len(letters)
            label, is_beside = self._label(start, end)
            if label is not None and asked and self.start_of(asked, before=start) is not None:
                return _Quotation(start, end, reply, label, is_beside, follows_asked=True)
            if not 0 <= asked_at <= start < asked_at + len(question):
                found.append(_Quotation(start, end, reply, label, is_beside, follows_asked=False))
        return max(found, key=lambda each: each.label is not None, default=None)

    def _label(self, start: int, end: int) -> tuple[str | None, bool]:
        offset = self.offset(start)
        lines = self.text[max(0, offset - 2 * LONGEST_LABEL) : offset].rstrip(" ").split("\n")
        label = lines[-1] or next((line for line in lines[-2:-1] if _LABEL.fullmatch(line)), "")
        if (not label or _LABEL.fullmatch(label)) and _LINE_END.match(self.text, self.offset(end - 1) + 1):
            return label, bool(lines[-1])
        return None, False


def last_messages(sent: Said, exchanges: Sequence[Exchange], latest: Said | None) -> list[Said]:
    """The last recorded reply that a message quotes, with the messages around it. Empty if it quotes none.

    `latest` is the reply that the story would go on from anyway.
    """
    chat = _Chat(sent.text)
    found = _credible([each for exchange in exchanges if (each := chat.last_quotation(exchange))], latest)
    if sent.role == "assistant":
        # An edited reply quotes its original too.
        found = [each for each in found if each.follows_asked or (each.is_beside and each.start > LONGEST_LABEL)]
    if not found:
        return []
    last = max(found, key=lambda each: (each.end, -each.start))
    known = {each.mark: each for exchange in exchanges for each in exchange if each}
    earlier = [*islice(_preceding(chat, last.start, [*known.values()]), MOST_MESSAGES)]
    rest = re.sub(rf"\A\s*{_CLOSER}", "", chat.text[chat.offset(last.end - 1) + 1 :]).strip()
    return [*earlier[::-1], last.reply, *_following(rest, last.label)][-MOST_MESSAGES:]


def said(role: str, text: str) -> Said:
    return Said("user" if role == "user" else "assistant", None, text, mark_of(role, text) or "")


def _letters(text: str) -> str:
    return "".join(text.split())


def _credible(found: Sequence[_Quotation], latest: Said | None) -> list[_Quotation]:
    sure = [each for each in found if each.follows_asked]
    long = [each for each in found if not each.follows_asked and each.end - each.start >= LONG_QUOTATION]
    if any(each.label for each in sure):
        # In a chat with labels, a reply that has none is cited by the user.
        return sure + [each for each in long if each.is_beside]
    if sure or len(long) > 1:
        return sure + long
    # A user who cites an old reply is not sending the chat.
    return [each for each in long if each.label is not None or each.reply == latest] or [
        each for each in found if each.is_beside and each.reply == latest
    ]


def _preceding(chat: _Chat, place: int, known: Sequence[Said]) -> Iterator[Said]:
    """The nearest first. They tell replies with the same text apart."""
    while starts := [(start, each) for each in known if (start := chat.start_of(each, before=place)) is not None]:
        place, message = min(starts, key=lambda pair: pair[0])
        yield message


def _following(rest: str, label: str | None) -> Iterator[Said]:
    """With labels, a later reply that was edited can be told from the user's words around it."""
    if not label or not (users := _LABEL.match(rest)):
        if rest:
            yield said("user", rest)
        return
    pieces = re.split(rf"^({re.escape(label)}|{re.escape(users[0])})", rest, flags=re.MULTILINE)
    for speaker, piece in zip(pieces[1::2], pieces[2::2], strict=True):
        if text := re.sub(rf"{_CLOSER}\Z", "", piece.strip()).strip():
            yield said("assistant" if speaker == label else "user", text)
