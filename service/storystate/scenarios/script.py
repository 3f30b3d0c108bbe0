"""A step's scripted rounds, as a model's answers."""

import json
from collections.abc import Sequence
from dataclasses import replace
from itertools import count

import jmespath

from storystate.models.completion import Json
from storystate.scenarios.scenario import Round, ScriptedCall


class Script:
    """Rounds go in order to whoever asks: the reply, `studio.callModel`, a sub-agent or the tracking pass.

    Calls wait for a request that can make them, so that one script serves every tracking mode.
    """

    def __init__(self, rounds: Sequence[Round]) -> None:
        self.left = list(rounds)
        self._ids = count(1)

    def answer(self, request: Json) -> Json | None:
        """The assistant's message, or None if no round is left for this request."""
        if jmespath.search("response_format.json_schema.name", request) == "tracking":
            calls = [{"name": call.name, "arguments": call.arguments} for call in self._take_calls()]
            return {"role": "assistant", "content": json.dumps({"summary": "As scripted.", "calls": calls})}
        if not request.get("tools") or request.get("tool_choice") == "none":
            text = self._take_text()
            return None if text is None else {"role": "assistant", "content": text}
        if not self.left:
            return None
        taken = self.left.pop(0)
        message: Json = {"role": "assistant", "content": taken.text}
        return message | {"tool_calls": list(map(self._tool_call, taken.calls))} if taken.calls else message

    def _take_calls(self) -> list[ScriptedCall]:
        calls = [call for each in self.left for call in each.calls]
        self.left = [replace(each, calls=()) for each in self.left if each.text is not None]
        return calls

    def _take_text(self) -> str | None:
        for index, each in enumerate(self.left):
            if each.text is not None:
                self.left[index : index + 1] = [replace(each, text=None)] if each.calls else []
                return each.text
        return None

    def _tool_call(self, call: ScriptedCall) -> Json:
        function = {"name": call.name, "arguments": json.dumps(call.arguments, ensure_ascii=False)}
        return {"id": f"call_{next(self._ids)}", "type": "function", "function": function}
