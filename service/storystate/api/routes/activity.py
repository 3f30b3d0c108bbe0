import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Annotated

from litestar import Controller, Response, get
from litestar.params import FromPath, HeaderParameter
from litestar.response import Stream

from storystate.api import token_views
from storystate.api.access import AUTHOR, END_USER
from storystate.api.answers import answer, event_stream
from storystate.api.parameters import CONVERSATION
from storystate.api.request import ApiRequest
from storystate.contracts.activity import DebugLog
from storystate.errors import Problem
from storystate.storage import keys
from storystate.storage.redis.transaction import until_fresh
from storystate.storage.state import debug_log
from storystate.storage.state.conversation import Conversation
from storystate.storage.state.events import read_events
from storystate.waiting import set_or_timed_out

KEEP_ALIVE_SECONDS = 10


class Activity(Controller):
    path = CONVERSATION
    tags = ["Activity"]

    @get("/log", opt=AUTHOR)
    @until_fresh
    async def get_log(self, request: ApiRequest, conversation_id: FromPath[str]) -> Response[DebugLog]:
        """The latest calls to agents that have debug on, newest first, and the context that they gave."""
        return answer(await debug_log.read((await request.conversation(conversation_id)).records))

    @get("/events", opt=END_USER, media_type="text/event-stream")
    async def follow_events(
        self,
        request: ApiRequest,
        conversation_id: FromPath[str],
        last_id: Annotated[
            int | None,
            HeaderParameter(name="Last-Event-ID", ge=0, le=2**53, description="Resume after this event."),
        ] = None,
    ) -> Stream:
        """Server-sent events: `toast`, `store`, `head` and `run`. `reset` says that some are no longer kept."""
        conversation = await request.conversation(conversation_id)
        after = conversation.record.last_event if last_id is None else last_id
        return event_stream(_follow(request, conversation, after))


async def _follow(request: ApiRequest, conversation: Conversation, after: int) -> AsyncIterator[bytes]:
    services, news = request.services, asyncio.Event()
    signer = request.namespace.signer(request.auth.user or "") if request.auth.is_token else ""

    def hear_of_access(ended: bytes | None) -> None:
        if not ended or ended == signer.encode():
            news.set()

    # The stream ends when Redis goes away, the conversation is deleted or the credential ends.
    with (
        services.subscriber.listening(keys.ACCESS_CHANNEL, hear_of_access),
        services.subscriber.listening(conversation.keys.events, lambda _: news.set()),
        services.on_stopping(news.set),
        suppress(Problem),
    ):
        if after > conversation.record.last_event:
            after = conversation.record.last_event
            yield _frame(after, "reset", b"{}")
        while not services.stopping and await _may_go_on(request, conversation, after):
            frames, events = [], await read_events(request.database, conversation.keys, after)
            hidden = await token_views.hidden_events(request, conversation, events) if signer else set()
            for event in events:
                if event.id != after + 1:
                    frames.append(_frame(event.id - 1, "reset", b"{}"))
                if event.id not in hidden:
                    frames.append(_frame(event.id, event.type, event.data))
                after = event.id
            yield b"".join(frames) or b": waiting\n\n"
            await set_or_timed_out(news, min(KEEP_ALIVE_SECONDS, request.auth.expires - time.time()))
            news.clear()


async def _may_go_on(request: ApiRequest, conversation: Conversation, after: int) -> bool:
    await request.services.key_ring.identify(request.headers.get("authorization"))
    # A stream that is left open does not keep its conversation from being archived.
    found = await Conversation.peek(request.database, request.caller, conversation.record.id)
    if found is not None and found.is_archived and found.record.last_event > after:
        found = await Conversation.find(request.database, request.caller, conversation.record.id)
    return found is not None and found.record.epoch == conversation.record.epoch


def _frame(event_id: int, kind: str, data: bytes) -> bytes:
    return b"id: %d\nevent: %b\ndata: %b\n\n" % (event_id, kind.encode(), data)


ROUTES = [Activity]
