import asyncio
from contextlib import suppress
from typing import Annotated, Any

import msgspec
from litestar import Controller, Response, delete, get, post
from litestar.params import FromPath, JSONBody, QueryParameter
from msgspec import Meta, Raw

from storystate.api import token_views
from storystate.api.access import AUTHOR, END_USER
from storystate.api.answers import answer
from storystate.api.pages import PAGE_BYTES, in_steps
from storystate.api.parameters import CONVERSATION, PAGE_SIZE, Cursor, Limit, after_of, cursor_of
from storystate.api.request import ApiRequest, as_text
from storystate.contracts.runs import (
    AnswerRun,
    CancelRun,
    RunEventPage,
    RunInput,
    RunLimits,
    RunPage,
    RunRequest,
    RunSummary,
    RunView,
    StartRun,
)
from storystate.dispatch.runs import continue_run
from storystate.errors import Invalid, Problem
from storystate.pacing import paced
from storystate.settings import FromEnvironment
from storystate.storage.redis.transaction import until_fresh
from storystate.storage.state import runs
from storystate.storage.state.runs import Runs

ONE = "/{run_id:str}"
EVENTS_ON_A_PAGE = 10_000


class RunSettings(FromEnvironment, frozen=True, kw_only=True):
    run_answer_seconds: Annotated[float, Meta(ge=0)] = 10


SETTINGS = RunSettings.load()


class RunRoutes(Controller):
    path = CONVERSATION + "/runs"
    tags = ["Runs"]
    opt = END_USER

    @post(opt=AUTHOR | as_text("vars"), status_code=200)
    async def start_run(
        self, request: ApiRequest, conversation_id: FromPath[str], data: JSONBody[RunRequest]
    ) -> Response[RunView]:
        """Run a Lua program. Answers once it waits or ends, or as `running` if that takes long."""
        if (data.source is None) == (data.path is None):
            raise Invalid("Give either `source`, a Lua program, or `path`, the character's file that holds one.")
        log_events = (data.limits or RunLimits()).lua_log_events
        variables = request.take_text() or b"{}"
        operation = StartRun(
            data.source, data.path, data.agent, variables, data.tools, log_events, turn=data.turn, parent=data.parent
        )
        return await _settled(request, conversation_id, operation)

    @get()
    @until_fresh
    async def list_runs(
        self, request: ApiRequest, conversation_id: FromPath[str], cursor: Cursor = None, limit: Limit = PAGE_SIZE
    ) -> Response[RunPage]:
        """Newest first, on every branch."""
        stored = Runs(await request.conversation(conversation_id))

        async def read(after: int | None, most: int) -> tuple[list[RunSummary], int | None]:
            page, end = await stored.page(after, most)
            return list(map(token_views.run, page)) if request.auth.is_token else page, end

        page, end = await in_steps(read, after_of(cursor, int), limit)
        return answer(RunPage(page, cursor_of(end)))

    @get(ONE)
    @until_fresh
    async def get_run(
        self, request: ApiRequest, conversation_id: FromPath[str], run_id: FromPath[str]
    ) -> Response[RunView]:
        stored = Runs(await request.conversation(conversation_id))
        view = await stored.view(await stored.get(run_id))
        return answer(token_views.run(view) if request.auth.is_token else view)

    @delete(ONE, opt=AUTHOR, status_code=200)
    async def cancel_run(
        self, request: ApiRequest, conversation_id: FromPath[str], run_id: FromPath[str]
    ) -> Response[RunView]:
        """What the run wrote stays. A run that has ended is left as it is."""
        return await request.submit(conversation_id, CancelRun(run_id))

    @post(ONE + "/input", status_code=200)
    async def answer_run(
        self, request: ApiRequest, conversation_id: FromPath[str], run_id: FromPath[str], data: JSONBody[RunInput]
    ) -> Response[RunView]:
        """Resume a waiting run. After a 409 nothing has changed."""
        await request.moderate("answer", data.text)
        settled: Response[Any] = await _settled(request, conversation_id, AnswerRun(run_id, data.text, data.seq))
        if request.auth.is_token:
            return answer(token_views.run(msgspec.json.decode(settled.content, type=RunView)))
        return settled

    @get(ONE + "/events")
    @until_fresh
    async def list_run_events(
        self,
        request: ApiRequest,
        conversation_id: FromPath[str],
        run_id: FromPath[str],
        after: Annotated[int, QueryParameter(ge=0, description="Only events with a greater `seq`.")] = 0,
        cursor: Cursor = None,
        limit: Annotated[
            int, QueryParameter(ge=1, le=EVENTS_ON_A_PAGE, description="The most events on a page.")
        ] = EVENTS_ON_A_PAGE,
    ) -> Response[RunEventPage]:
        stored = Runs(await request.conversation(conversation_id))
        run, after = await stored.get(run_id), max(after, after_of(cursor, int) or 0)
        found = await stored.events(run, after, limit, PAGE_BYTES)
        if request.auth.is_token:
            shown = [each async for each in paced(found) if runs.decode_event(each).type in token_views.RUN_EVENTS]
        else:
            shown = found
        # They are stored as they are shown.
        events: list[Any] = list(map(Raw, shown))
        end = after + len(found)
        return answer(RunEventPage(events, cursor_of(end if found and end < run.events else None)))


async def _settled(request: ApiRequest, conversation_id: str, operation: StartRun | AnswerRun) -> Response[RunView]:
    """A run pauses before slow work. That much is committed, so whatever fails later, the answer is a success."""
    response = await request.submit(conversation_id, operation)
    run = paused = msgspec.json.decode(response.content, type=RunView)
    if run.status != "running":
        return response
    is_repeatable = "idempotency-key" in request.headers
    with suppress(TimeoutError, Problem):
        if is_repeatable and await runs.was_answered_early(request.database, paused):
            return response
        async with asyncio.timeout(SETTINGS.run_answer_seconds):
            while run.status == "running":
                run = await continue_run(request.services.dispatcher, request.caller, conversation_id, run)
        return answer(run)
    if is_repeatable:
        with suppress(Problem):
            await runs.note_answered_early(request.database, paused)
    return response


ROUTES = [RunRoutes]
