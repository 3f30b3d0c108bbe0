from litestar import Controller, Response, delete, get, put
from litestar.params import FromPath

from storystate.api.answers import attachment
from storystate.api.guard import AUTHOR
from storystate.api.openapi import RAW_BODY
from storystate.api.parameters import (
    CONVERSATION,
    PAGE_SIZE,
    Cursor,
    IfMatch,
    Limit,
    ParentQuery,
    TurnQuery,
    after_of,
    cursor_of,
)
from storystate.api.request import FILE_BODY, Call
from storystate.contracts.files import EditFile, FilePage, FileSaved, ListFiles, ReadFile
from storystate.contracts.names import check_id, check_path

FILE = "/{path:path}"


class AgentFiles(Controller):
    path = CONVERSATION + "/files/{agent_id:str}"
    tags = ["Files"]
    opt = AUTHOR

    @get()
    async def list_agent_files(
        self,
        request: Call,
        conversation_id: FromPath[str],
        agent_id: FromPath[str],
        turn: TurnQuery = None,
        cursor: Cursor = None,
        limit: Limit = PAGE_SIZE,
    ) -> FilePage:
        """Sorted by path. A run's files belong to the agent `run` unless it named another."""
        operation = ListFiles(check_id("agent", agent_id), turn, after_of(cursor, str), limit)
        reply = await request.services.dispatcher.to_conversation(request.caller, conversation_id, operation)
        page = reply.decode(FilePage)
        page.next_cursor = cursor_of(page.next_cursor)
        return page

    @get(FILE, media_type="application/octet-stream")
    async def get_agent_file(
        self,
        request: Call,
        conversation_id: FromPath[str],
        agent_id: FromPath[str],
        path: FromPath[str],
        turn: TurnQuery = None,
    ) -> Response[bytes]:
        operation = ReadFile(*_place(agent_id, path), turn)
        reply = await request.services.dispatcher.to_conversation(request.caller, conversation_id, operation)
        return attachment(path, reply.checked().body, reply.etag)

    @put(FILE, opt=FILE_BODY | RAW_BODY)
    async def save_agent_file(
        self,
        request: Call,
        conversation_id: FromPath[str],
        agent_id: FromPath[str],
        path: FromPath[str],
        turn: TurnQuery = None,
        parent: ParentQuery = None,
        if_match: IfMatch = None,
    ) -> Response[FileSaved]:
        operation = EditFile(*_place(agent_id, path), await request.body(), if_match, turn=turn, parent=parent)
        return await request.submit(conversation_id, operation)

    @delete(FILE)
    async def delete_agent_file(
        self,
        request: Call,
        conversation_id: FromPath[str],
        agent_id: FromPath[str],
        path: FromPath[str],
        turn: TurnQuery = None,
        parent: ParentQuery = None,
        if_match: IfMatch = None,
    ) -> Response[None]:
        """Deleting a file that does not exist succeeds."""
        operation = EditFile(*_place(agent_id, path), None, if_match, turn=turn, parent=parent)
        return await request.submit(conversation_id, operation)


def _place(agent_id: str, path: str) -> tuple[str, str]:
    return check_id("agent", agent_id), check_path(path.removeprefix("/"))


ROUTES = [AgentFiles]
