"""The provider that the scratch service asks. It answers from a script or asks the real one, and sees each prompt."""

import json
import secrets
import threading
from collections.abc import Sequence
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, NamedTuple, Self

import httpx

from storystate.contracts.summary import OPENING
from storystate.models.completion import Json
from storystate.models.settings import ModelSettings
from storystate.scenarios.scenario import Round
from storystate.scenarios.script import Script
from storystate.settings import PREFIX

SCRIPTED_MODEL = "scripted"
# The service passes a client's unknown fields on, so this one tells a reply's requests from those of its agents.
REPLY_MARK = "storystate_scenario"

SCRIPTED_CHAPTER = "The story went on."

RAN_OUT = "The model was asked again, but the step's `model` has no round left. End it with the reply's text."
NO_PROVIDER = (
    f"The step has no `model`, so a real one must answer. Add `model`, or set {PREFIX}MODEL_URL and {PREFIX}MODEL."
)


class Answer(NamedTuple):
    status: int
    content: bytes
    content_type: str = "application/json"


@dataclass
class Asked:
    """What the model was asked during one step."""

    script: Script | None
    # The messages of each of the reply's requests.
    prompts: list[list[Json]] = field(default_factory=list)
    # Why a request went unanswered. An agent may have hidden that from the reply.
    fault: str | None = None


class StandIn(ThreadingHTTPServer):
    def __init__(self, settings: ModelSettings) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self._settings = settings
        self._asked = Asked(Script(()))
        # Others on this machine must not reach the author's provider through it.
        self.key = secrets.token_urlsafe(32)
        self.real_model = settings.model or SCRIPTED_MODEL

    def __enter__(self) -> Self:
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()

    @property
    def as_provider(self) -> Json:
        return {"url": f"http://127.0.0.1:{self.server_port}/v1", "key": self.key, "model": self.real_model}

    def begin_step(self, rounds: Sequence[Round] | None) -> Asked:
        self._asked = Asked(None if rounds is None else Script(rounds))
        return self._asked

    def look_up(self, path: str) -> Answer:
        if self._asked.script is None and self._settings.provider:
            return self._relay("GET", path, None)
        return Answer(200, b'{"data": []}')

    def complete(self, path: str, request: Json) -> Answer:
        asked = self._asked
        if request.pop(REPLY_MARK, False):
            asked.prompts.append(request["messages"])
        is_real = self._settings.provider is not None and request["model"] != SCRIPTED_MODEL
        if _is_for_summary(request) and (asked.script is not None or not is_real):
            # It comes from the background, at no certain step, so it takes none of a script's rounds.
            return _answer({"role": "assistant", "content": SCRIPTED_CHAPTER})
        if asked.script is not None:
            if message := asked.script.answer(request):
                return _answer(message)
            asked.fault = RAN_OUT
        elif not is_real:
            asked.fault = NO_PROVIDER
        else:
            return self._relay("POST", path, json.dumps(request).encode())
        return _refusal(400, "There is no answer for this request.")

    def _relay(self, method: str, path: str, body: bytes | None) -> Answer:
        provider = self._settings.provider
        assert provider is not None
        base, _, own_query = provider.url.partition("?")
        path, _, query = path.partition("?")
        # llama.cpp's /props lies beside /v1.
        path = path.removeprefix("/v1") if path.startswith("/v1/") else f"/..{path}"
        url = "?".join(filter(None, [base.rstrip("/") + path, "&".join(filter(None, [own_query, query]))]))
        headers = {"Content-Type": "application/json"}
        if provider.key:
            headers["Authorization"] = f"Bearer {provider.key}"
        try:
            with httpx.Client(timeout=self._settings.model_timeout, trust_env=False) as client:
                response = client.request(method, url, content=body, headers=headers)
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            if body is not None:
                self._asked.fault = f"The provider at {PREFIX}MODEL_URL did not answer ({type(error).__name__})."
            return _refusal(400, "The provider did not answer.")
        content = response.content
        if provider.key and response.is_error:
            content = content.replace(provider.key.encode(), b"[key]")
        return Answer(response.status_code, content, response.headers.get("content-type", "application/json"))


def _is_for_summary(request: Json) -> bool:
    return any(str(each.get("content")).startswith(OPENING) for each in request["messages"][:1])


def _answer(message: Json) -> Answer:
    choice = {"index": 0, "message": message, "finish_reason": "tool_calls" if "tool_calls" in message else "stop"}
    return Answer(200, json.dumps({"choices": [choice]}).encode())


def _refusal(status: int, message: str) -> Answer:
    return Answer(status, json.dumps({"error": {"message": message}}).encode())


class _Handler(BaseHTTPRequestHandler):
    server: StandIn

    def do_GET(self) -> None:
        if self._admit():
            self._send(self.server.look_up(self.path))

    def do_POST(self) -> None:
        if self._admit():
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            self._send(self.server.complete(self.path, request))

    def log_message(self, *_: Any) -> None:
        """Standard error is the author's."""

    def _admit(self) -> bool:
        if secrets.compare_digest(self.headers.get("Authorization", "").encode(), f"Bearer {self.server.key}".encode()):
            return True
        self._send(_refusal(401, "The key is wrong."))
        return False

    def _send(self, answer: Answer) -> None:
        self.send_response(answer.status)
        self.send_header("Content-Type", answer.content_type)
        self.send_header("Content-Length", str(len(answer.content)))
        self.end_headers()
        self.wfile.write(answer.content)
