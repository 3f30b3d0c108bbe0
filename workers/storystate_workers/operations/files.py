from storystate.contracts.etags import check_if_match, etag_of
from storystate.contracts.files import EditFile, FilePage, FileSaved, ListFiles, ReadFile
from storystate.contracts.jobs import Reply
from storystate.errors import NotFound, PreconditionFailed, TooLarge
from storystate_workers.engine.scene import Scene
from storystate_workers.engine.work import Work, handles
from storystate_workers.files.failures import FilesFull, NoSuchFile
from storystate_workers.files.folder import Folder


@handles(ListFiles)
async def list_files(work: Work, request: ListFiles) -> Reply:
    scene = await work.visit(request.turn)
    entries = [entry for entry in await _folder(scene, request.agent).entries() if entry.path > (request.after or "")]
    page = entries[: request.limit]
    end = page[-1].path if len(entries) > len(page) else None
    return Reply.of(FilePage(request.agent, scene.conversation.turn_id, page, end))


@handles(ReadFile)
async def read_file(work: Work, request: ReadFile) -> Reply:
    try:
        content = await _folder(await work.visit(request.turn), request.agent).read(request.path)
    except NoSuchFile:
        raise NotFound(
            f"The agent {request.agent!r} has no file {request.path!r} at this turn. List its files to see them."
        ) from None
    return Reply(200, content, etag_of(content))


@handles(EditFile)
async def edit_file(work: Work, request: EditFile) -> Reply:
    scene = await work.enter(request.turn, request.parent)
    folder, content = _folder(scene, request.agent), request.content
    if request.if_match is not None:
        if not await folder.exists(request.path):
            raise PreconditionFailed("The file does not exist, so If-Match cannot hold. Leave the header out.")
        check_if_match(request.if_match, "The file", etag_of(await folder.read(request.path)))
    scene.conversation.move_head()
    if content is None:
        await folder.delete(request.path)
        return Reply(204)
    try:
        await folder.write(request.path, content)
    except FilesFull as error:
        raise TooLarge(f"The file cannot be saved: {error}.") from None
    saved = FileSaved(request.agent, scene.conversation.turn_id, request.path, len(content))
    return Reply.of(saved, etag=etag_of(content))


def _folder(scene: Scene, agent_id: str) -> Folder:
    return Folder(scene.cells_of(agent_id), agent_id, scene.conversation.caller.limits)
