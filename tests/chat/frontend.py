"""A chat frontend that knows nothing of StoryState: OpenAI's own client, and a list of messages."""

import json
from contextlib import closing
from dataclasses import dataclass
from http.client import HTTPConnection

import openai
import pytest

from tests.harness.clients import STATS, pool, tool_call
from tests.harness.provider import MODEL, calling

both_ways = pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])


def user(text):
    return {"role": "user", "content": text}


def assistant(text):
    return {"role": "assistant", "content": text}


def client_tool(name):
    return {"type": "function", "function": {"name": name}}


def result_of(call, text):
    return {"role": "tool", "tool_call_id": call["id"], "content": text}


def tool_names(request):
    return [tool["function"]["name"] for tool in request.get("tools", ())]


def prompt_of(provider):
    return "\n".join(message.get("content") or "" for message in provider.requests[-1]["messages"])


def client_of(chat):
    return openai.OpenAI(base_url=chat.url + chat.prefix, api_key=chat.key, max_retries=0, http_client=pool)


def hero(author, *agents, files=None, hp=50, options=None):
    files = {f"{STATS}.agent.json": {"stats": {"HP": {"value": hp}}}} | (files or {})
    return author.conversation(author.character(STATS, *agents, files=files, options=options))


def hit(damage, text):
    """The provider's two rounds of a reply that deals damage."""
    return calling(tool_call("delta_stat", name="HP", delta=-damage)), text


@dataclass
class Answer:
    completion: object
    turn: str
    parent: str
    source: str

    @property
    def message(self):
        return self.completion.choices[0].message

    @property
    def text(self):
        return self.message.content


def ask(chat, *messages, stream=False, headers=None, **options):
    """A text is the user's message. A stream is put together by the client's own accumulator."""
    options = {"model": MODEL, "extra_headers": headers} | options
    options["messages"] = [user(each) if isinstance(each, str) else each for each in messages]
    completions = client_of(chat).chat.completions
    if stream:
        raw = completions.with_raw_response.create(stream=True, stream_options={"include_usage": True}, **options)
        state = openai.lib.streaming.chat.ChatCompletionStreamState()
        for chunk in raw.parse():
            state.handle_chunk(chunk)
        completion = state.current_completion_snapshot
    else:
        raw = completions.with_raw_response.create(**options)
        completion = raw.parse()
    return Answer(completion, *(raw.headers.get(f"StoryState-{name}") for name in ("Turn", "Parent", "Parent-Source")))


def raw_request(chat, body, headers):
    """Sends a request without waiting for its answer, and hangs up on leaving the context."""
    connection = HTTPConnection(chat.url.removeprefix("http://"))
    headers = headers | {"Authorization": f"Bearer {chat.key}"}
    connection.request("POST", f"{chat.prefix}/chat/completions", json.dumps(body), headers)
    return closing(connection)


def refusal(response, status):
    """The code and the message of an error in OpenAI's shape."""
    assert response.status_code == status, response.text
    error = response.json()["error"]
    return f"{error['code']}: {error['message']}"
