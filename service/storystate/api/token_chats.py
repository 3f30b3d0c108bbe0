"""What a token's chat request may hold."""

import dataclasses
from typing import Any

from msgspec.structs import replace

from storystate import exact_json
from storystate.api.request import ApiRequest
from storystate.chat.ask import Ask
from storystate.errors import Forbidden

SAMPLING_FIELDS = (
    *("temperature", "top_p", "top_k", "min_p", "seed", "stop", "max_tokens", "max_completion_tokens"),
    *("presence_penalty", "frequency_penalty", "repetition_penalty"),
)
FIELDS = {"messages", "model", "stream", "stream_options", "n", "user", *SAMPLING_FIELDS}
REFUSED_HEADERS = ("StoryState-Tracking", "StoryState-History", "StoryState-Context-Tokens", "StoryState-Card")


async def restricted(request: ApiRequest, ask: Ask) -> Ask:
    for name in REFUSED_HEADERS:
        if request.header(name.lower().encode()) is not None:
            raise Forbidden(f"A token cannot send {name}. Leave it out: the character's author chooses that.")
    body = await request.plain_json()
    if other := sorted(body.keys() - FIELDS):
        raise Forbidden(
            f"A token cannot send `{other[0][:50]}`. Send `messages`, and any of: "
            f"model, stream, stream_options, {', '.join(SAMPLING_FIELDS)}."
        )
    if (body.get("stream_options") or {}).keys() - {"include_usage"}:
        raise Forbidden("A token's `stream_options` may hold only `include_usage`. Leave the rest out.")
    if body.get("user") not in (None, request.auth.user):
        raise Forbidden("A token cannot act for another user. Leave `user` out.")
    if len(body["messages"]) > 1 or not all(map(_is_users_text, body["messages"])):
        raise Forbidden(
            'A token sends only the user\'s new message, as `{"role": "user", "content": TEXT}`. '
            "The service has the earlier ones."
        )
    # Encoded afresh, since a provider might read the other of two fields that have the same name.
    options = replace(ask.options, history="stored")
    return dataclasses.replace(ask, body=exact_json.encode(body), show_activity=False, options=options)


def _is_users_text(message: dict[str, Any]) -> bool:
    content = message.get("content")
    is_text = isinstance(content, str) or (isinstance(content, list) and all(map(_is_text_part, content)))
    return message["role"] == "user" and message.keys() == {"role", "content"} and is_text


def _is_text_part(part: dict[str, Any]) -> bool:
    return part.keys() == {"type", "text"} and part["type"] == "text" and isinstance(part["text"], str)
