"""What the client gets: the rounds of the tool loop as one reply, whole or in chunks."""

import time
from collections.abc import Callable, Iterator

from storystate.models.completion import Completion, Json, text_in, without

ROUND_SEPARATOR = "\n\n"
NO_USAGE = {"prompt_tokens": 0, "completion_tokens": 0, "total_tokens": 0}


class Transcript:
    def __init__(self, answer_id: str, model: str, send: Callable[[Json], None] | None, *, show_activity: bool) -> None:
        """Without `send` the reply is not streamed."""
        self._send = send
        self._identity: Json = {"id": answer_id, "created": int(time.time()), "model": model}
        self._texts: list[str] = []
        self._in_round = False
        self._last = Completion()
        # Of every request to a model that the reply has caused, those of its jobs too.
        self.usage: Json = {}
        self._activity: list[Json] | None = [] if show_activity else None
        # Whether anything that the model wrote has gone to the client.
        self.has_output = False
        # A hook may replace the text, so none goes out before the end.
        self.is_held = False
        # Of the speaker, in a group chat.
        self.name: str | None = None

    @property
    def text(self) -> str:
        return "".join(self._texts)

    @property
    def _signature(self) -> Json:
        return {"name": self.name} if self.name else {}

    def forward(self, chunk: Json) -> None:
        """Pass on all of a provider's chunk but its calls, usage and ending, which belong to one round only."""
        self._identity["model"] = chunk.get("model") or self._identity["model"]
        for choice in (chunk.get("choices") or ())[:1]:
            written = without(choice.get("delta") or choice.get("message") or {}, "role", "tool_calls")
            delta = {name: value for name, value in written.items() if value}
            if text := text_in(delta):
                if self._texts and not self._in_round and not (self._texts[-1][-1].isspace() or text[0].isspace()):
                    text = ROUND_SEPARATOR + text
                delta["content"], self._in_round = text, True
                self._texts.append(text)
            if delta and self._send and not self.is_held:
                delta = delta if self.has_output else {"role": "assistant"} | delta | self._signature
                self.has_output = True
                forwarded = without(choice, "message") | {"index": 0, "delta": delta, "finish_reason": None}
                self._send(_chunk(without(chunk, "usage") | self._identity, [forwarded]))

    def rewrite(self, text: str) -> None:
        self._texts = [text] if text else []

    def end_round(self, completion: Completion) -> None:
        self._in_round, self._last = False, completion

    def note(self, kind: str, round_number: int, **details: object) -> None:
        if self._activity is not None:
            self._activity.append(entry := {"type": kind, "round": round_number, **details})
            if self._send:
                self._send(_chunk(self._identity, []) | {"storystate": entry})

    def answer(self, client_calls: list[Json], *, is_cut_short: bool = False) -> Json:
        last = self._last
        message = without(last.message, "tool_calls") | {"content": self.text or (None if client_calls else "")}
        message |= self._signature
        finish_reason = last.finish_reason if last.finish_reason not in (None, "tool_calls") else "stop"
        if is_cut_short:
            # The one reason in OpenAI's format that tells a client to go on with the text.
            finish_reason = "length"
        if client_calls:
            message["tool_calls"], finish_reason = client_calls, "tool_calls"
        choice = last.choice | {"index": 0, "message": message, "finish_reason": finish_reason}
        answer = last.envelope | self._identity | {"object": "chat.completion", "choices": [choice]}
        return (
            answer
            | {"usage": self.usage or NO_USAGE}
            | ({} if self._activity is None else {"storystate": self._activity})
        )

    def filtered(self) -> Json:
        """The answer in place of one that was flagged."""
        choice = {"index": 0, "message": {"role": "assistant", "content": ""}, "finish_reason": "content_filter"}
        return self._identity | {"object": "chat.completion", "choices": [choice], "usage": self.usage or NO_USAGE}


def opening_chunks(answer: Json) -> Iterator[Json]:
    """What was streamed while a kept answer was written."""
    envelope = without(answer, "usage", "storystate")
    yield from (_chunk(envelope, []) | {"storystate": entry} for entry in answer.get("storystate", ()))
    delta = without(answer["choices"][0]["message"], "tool_calls")
    yield _chunk(envelope, [{"index": 0, "delta": delta, "finish_reason": None}])


def closing_chunks(answer: Json, *, has_role: bool, with_usage: bool) -> Iterator[Json]:
    """These wait for the commit, so that a client which acts on them finds the turn complete."""
    envelope, choice = without(answer, "usage", "storystate"), answer["choices"][0]
    deltas: list[Json] = [] if has_role else [without(choice["message"], "tool_calls")]
    calls = choice["message"].get("tool_calls", ())
    deltas += [{"tool_calls": [call | {"index": index}]} for index, call in enumerate(calls)]
    yield from (_chunk(envelope, [{"index": 0, "delta": delta, "finish_reason": None}]) for delta in deltas)
    yield _chunk(envelope, [{"index": 0, "delta": {}, "finish_reason": choice["finish_reason"]}])
    if with_usage:
        yield _chunk(envelope, []) | {"usage": answer["usage"]}


def _chunk(envelope: Json, choices: list[Json]) -> Json:
    return envelope | {"object": "chat.completion.chunk", "choices": choices}
