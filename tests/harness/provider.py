"""A model provider on loopback that says what it is told to, and is as strict as the real ones."""

import asyncio
import json
import socket
import threading
from collections import deque
from dataclasses import dataclass, field

from aiohttp import web

from tests.harness.clients import ok

KEY = "sk-scripted-0123456789abcdef"
MODEL = "scripted-model"
USAGE = {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110}
KNOWN_FIELDS = {
    *("model", "messages", "stream", "stream_options", "tools", "tool_choice", "parallel_tool_calls", "n"),
    *("max_tokens", "max_completion_tokens", "temperature", "top_p", "stop", "seed", "user", "venice_parameters"),
    "response_format",
}


@dataclass
class Say:
    """An answer, streamed or whole as the request asks. `extra` holds more fields of the message."""

    text: str | None = None
    calls: list = ()
    finish: str | None = None
    extra: dict = field(default_factory=dict)
    usage: dict | None = field(default_factory=USAGE.copy)

    @property
    def finish_reason(self):
        return self.finish or ("tool_calls" if self.calls else "stop")

    def whole(self):
        message = {"role": "assistant", "content": self.text, **self.extra}
        if self.calls:
            message["tool_calls"] = list(self.calls)
        choice = {"index": 0, "message": message, "finish_reason": self.finish_reason}
        return _envelope("chat.completion", [choice]) | ({"usage": self.usage} if self.usage else {})

    def steps(self, with_usage):
        yield delta(role="assistant", content=None)
        if self.extra:
            yield delta(**self.extra)
        yield from (delta(content=piece) for piece in _pieces(self.text or ""))
        for call in self.calls:
            # Every call has the index 0, and its id and name come once.
            first, *rest = _pieces(call["function"]["arguments"]) or [""]
            yield delta(tool_calls=[call | {"index": 0, "function": call["function"] | {"arguments": first}}])
            for piece in rest:
                yield delta(tool_calls=[{"index": 0, "id": None, "function": {"name": None, "arguments": piece}}])
        yield delta(self.finish_reason)
        if with_usage and self.usage:
            yield _envelope("chat.completion.chunk", []) | {"usage": self.usage}
        yield DONE


def calling(*calls, text=None):
    return Say(text, calls)


@dataclass
class Refuse:
    status: int
    body: object = field(default_factory=lambda: {"error": {"message": "Scripted failure."}})
    headers: dict = field(default_factory=dict)


class Steps:
    """A stream, step by step: a chunk, raw bytes, seconds to sleep, a `threading.Event` to wait for, or HANG_UP."""

    def __init__(self, *steps):
        self.steps = steps


@dataclass
class After:
    """Holds a reply back until the event is set."""

    event: threading.Event
    reply: object


DONE = b"data: [DONE]\n\n"
HANG_UP = object()


def delta(finish_reason=None, /, **fields):
    return _envelope("chat.completion.chunk", [{"index": 0, "delta": fields, "finish_reason": finish_reason}])


class ScriptedProvider:
    """Gives the replies of `script` in order, then those of `fallback(request)`. A text stands for `Say(text)`.

    `requests` has the body of each request, and `keys` its Authorization header. `last_body` is the last one's bytes.
    """

    def __init__(self, fallback=None):
        self.fallback = fallback or (lambda _: Refuse(400, {"error": {"message": "The script has run out."}}))
        self.requests, self.keys, self.last_body = [], [], b""
        self.open_requests = 0
        # More fields for MODEL's entry in /models, and what llama.cpp's /props would give.
        self.listing, self.props = {}, {}
        self._replies = deque()

    def __enter__(self):
        listener = socket.create_server(("127.0.0.1", 0), backlog=1024)
        self.url = f"http://127.0.0.1:{listener.getsockname()[1]}/v1"
        self._loop, self._stopping = asyncio.new_event_loop(), asyncio.Event()
        self._thread = threading.Thread(target=self._loop.run_until_complete, args=[self._serve(listener)])
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._loop.call_soon_threadsafe(self._stopping.set)
        self._thread.join()
        self._loop.close()

    def attach(self, operator, author, **options):
        """Make this the tenant's provider."""
        provider = {"url": self.url, "key": KEY, "model": MODEL} | options
        ok(operator.patch(f"/tenants/{author.tenant}", {"provider": provider}))
        return self

    def script(self, *replies):
        self._replies.extend(replies)

    async def _serve(self, listener):
        app = web.Application(client_max_size=64 << 20)
        app.add_routes([web.post("/v1/chat/completions", self._complete), web.get("/v1/models", self._models)])
        app.add_routes([web.get("/props", self._props)])
        runner = web.AppRunner(app, access_log=None, handler_cancellation=True, shutdown_timeout=0.01)
        await runner.setup()
        await web.SockSite(runner, listener, backlog=1024).start()
        await self._stopping.wait()
        await runner.cleanup()

    async def _models(self, request):
        self.keys.append(request.headers.get("Authorization"))
        models = [{"id": name, "object": "model", "created": 1, "owned_by": "tests"} for name in (MODEL, "large")]
        return web.json_response({"object": "list", "data": [models[0] | self.listing, *models[1:]]})

    async def _props(self, _):
        return web.json_response(self.props)

    async def _complete(self, request):
        self.last_body, body = await request.read(), await request.json()
        self.keys.append(request.headers.get("Authorization"))
        self.requests.append(body)
        if fault := _fault(body):
            return web.json_response({"error": fault}, status=400)
        self.open_requests += 1
        try:
            return await _answer(request, body, self._replies.popleft() if self._replies else self.fallback(body))
        finally:
            self.open_requests -= 1


async def _answer(request, body, reply):
    match reply:
        case str():
            return await _answer(request, body, Say(reply))
        case After():
            await _wait_for(reply.event)
            return await _answer(request, body, reply.reply)
        case Refuse():
            return web.json_response(reply.body, status=reply.status, headers=reply.headers)
        case Steps():
            return await _stream(request, reply.steps)
        case Say() if body.get("stream"):
            return await _stream(request, reply.steps(body.get("stream_options", {}).get("include_usage")))
    return web.json_response(reply.whole() if isinstance(reply, Say) else reply)


async def _stream(request, steps):
    response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
    await response.prepare(request)
    for step in steps:
        match step:
            case dict():
                await response.write(f"data: {json.dumps(step)}\n\n".encode())
            case bytes():
                await response.write(step)
            case int() | float():
                await asyncio.sleep(step)
            case threading.Event():
                await _wait_for(step)
            case _:
                request.transport.close()
    return response


async def _wait_for(event):
    while not event.is_set():  # noqa: ASYNC110 (another thread sets it)
        await asyncio.sleep(0.01)


def _fault(body):
    if unknown := body.keys() - KNOWN_FIELDS:
        return f"Unrecognized keys: {sorted(unknown)}"
    if body.get("tools") == [] or (not body.get("tools") and {"tool_choice", "parallel_tool_calls"} & body.keys()):
        return "Options for tools need tools."
    if "stream_options" in body and not body.get("stream"):
        return "stream_options needs stream."
    try:
        return _fault_in_calls(body)
    except (KeyError, TypeError) as error:
        return f"A message is malformed: {error!r}"


def _fault_in_calls(body):
    unanswered = []
    for message in body["messages"]:
        calls = message.get("tool_calls") or ()
        if len({call["id"] for call in calls}) < len(calls):
            return "The ids of calls must differ."
        if not all(_is_object(call["function"]["arguments"]) for call in calls if call["type"] == "function"):
            return "A call's arguments must be a JSON object."
        if message["role"] == "tool":
            if not body.get("tools"):
                return "Results of calls need tools."
            if message["tool_call_id"] not in unanswered or not isinstance(message["content"], str):
                return "A tool result must be a string, and answer a call."
            unanswered.remove(message["tool_call_id"])
        elif unanswered:
            break
        else:
            unanswered = [call["id"] for call in message.get("tool_calls") or ()]
    return f"These calls have no result: {unanswered}" if unanswered else None


def _is_object(text):
    try:
        return isinstance(json.loads(text), dict)
    except ValueError:
        return False


def _envelope(kind, choices):
    return {"id": "chatcmpl-scripted", "object": kind, "created": 1, "model": MODEL, "choices": choices}


def _pieces(text):
    return [text[start : start + 5] for start in range(0, len(text), 5)]
