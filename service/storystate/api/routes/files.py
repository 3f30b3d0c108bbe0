from litestar import Controller, Response, delete, get, put
from litestar.params import FromPath

from storystate.api.access import AUTHOR
from storystate.api.answers import attachment
from storystate.api.openapi import RAW_BODY
from storystate.api.parameters import (
    CONVERSATION,
    PAGE_SIZE,
    Cursor,
    IfMatch,
    IfNoneMatch,
    Limit,
    ParentQuery,
    TurnQuery,
    after_of,
    cursor_of,
)
from storystate.api.request import FILE_BODY, ApiRequest
from storystate.contracts.etags import paced_etag_of
from storystate.contracts.files import EditFile, FilePage, FileSaved
from storystate.contracts.names import check_id, check_path
from storystate.errors import NotFound
from storystate.storage.redis.transaction import until_fresh
from storystate.storage.state.agent_files import AgentFiles, NoSuchFile

FILE = "/{path:path}"


class FileRoutes(Controller):
    path = CONVERSATION + "/files/{agent_id:str}"
    tags = ["Files"]
    opt = AUTHOR

    @get()
    @until_fresh
    async def list_agent_files(
        self,
        request: ApiRequest,
        conversation_id: FromPath[str],
        agent_id: FromPath[str],
        turn: TurnQuery = None,
        cursor: Cursor = None,
        limit: Limit = PAGE_SIZE,
    ) -> FilePage:
        """Sorted by path. A run's files belong to the agent `run` unless it named another."""
        agent_id, after = check_id("agent", agent_id), after_of(cursor, str)
        conversation = await request.conversation(conversation_id)
        await conversation.visit(turn)
        entries = await (await AgentFiles.for_reading(conversation, agent_id)).entries()
        later = [entry for entry in entries if entry.path > (after or "")]
        end = later[limit - 1].path if len(later) > limit else None
        return FilePage(agent_id, conversation.turn_id, later[:limit], cursor_of(end))

    @get(FILE, media_type="application/octet-stream")
    @until_fresh
    async def get_agent_file(
        self,
        request: ApiRequest,
        conversation_id: FromPath[str],
        agent_id: FromPath[str],
        path: FromPath[str],
        turn: TurnQuery = None,
    ) -> Response[bytes]:
        agent_id, path = _place(request, agent_id, path)
        conversation = await request.conversation(conversation_id)
        await conversation.visit(turn)
        try:
            content = await (await AgentFiles.for_reading(conversation, agent_id)).read(path)
        except NoSuchFile:
            raise NotFound(f"The agent {agent_id!r} has no file {path!r} at this turn. List its files.") from None
        return attachment(path, content, await paced_etag_of(content))

    @put(FILE, opt=FILE_BODY | RAW_BODY)
    async def save_agent_file(
        self,
        request: ApiRequest,
        conversation_id: FromPath[str],
        agent_id: FromPath[str],
        path: FromPath[str],
        turn: TurnQuery = None,
        parent: ParentQuery = None,
        if_match: IfMatch = None,
        if_none_match: IfNoneMatch = None,
    ) -> Response[FileSaved]:
        place, content = _place(request, agent_id, path), await request.body()
        operation = EditFile(*place, content, if_match, bool(if_none_match), turn=turn, parent=parent)
        return await request.submit(conversation_id, operation)

    @delete(FILE)
    async def delete_agent_file(
        self,
        request: ApiRequest,
        conversation_id: FromPath[str],
        agent_id: FromPath[str],
        path: FromPath[str],
        turn: TurnQuery = None,
        parent: ParentQuery = None,
        if_match: IfMatch = None,
    ) -> Response[None]:
        """Deleting a file that does not exist succeeds."""
        operation = EditFile(*_place(request, agent_id, path), None, if_match, turn=turn, parent=parent)
        return await request.submit(conversation_id, operation)


def _place(request: ApiRequest, agent_id: str, path: str) -> tuple[str, str]:
    return check_id("agent", agent_id), check_path(request.file_path(path))


ROUTES = [FileRoutes]
