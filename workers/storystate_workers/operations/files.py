from storystate.contracts.etags import check_if_match, check_is_new, paced_etag_of
from storystate.contracts.files import EditFile, FileSaved
from storystate.contracts.jobs import Answer
from storystate.errors import PreconditionFailed, TooLarge
from storystate.storage.state.agent_files import FilesFull
from storystate_workers.work import Work, handles


@handles(EditFile)
async def edit_file(work: Work, request: EditFile) -> Answer:
    scene = await work.enter(request.turn, request.parent)
    files, content = scene.files_of(request.agent), request.content
    exists = await files.exists(request.path)
    check_is_new(request.create_only, f"The file {request.path!r}", exists=exists)
    if request.if_match is not None:
        if not exists:
            raise PreconditionFailed("The file does not exist, so If-Match cannot hold. Leave the header out.")
        check_if_match(request.if_match, "The file", await paced_etag_of(await files.read(request.path)))
    scene.conversation.move_head()
    if content is None:
        await files.delete(request.path)
        return Answer(204)
    try:
        await files.write(request.path, content)
    except FilesFull as error:
        raise TooLarge(f"The file cannot be saved: {error}.") from None
    saved = FileSaved(request.agent, scene.conversation.turn_id, request.path, len(content))
    return Answer.of(saved, etag=await paced_etag_of(content))
