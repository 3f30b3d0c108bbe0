from storystate.contracts.etags import check_if_match
from storystate.contracts.jobs import Answer
from storystate.contracts.versions import DeleteVersion, PublishVersion, RestoreVersion
from storystate.errors import Conflict
from storystate.storage.keys import Namespace
from storystate.storage.redis import indexes
from storystate.storage.tenancy.characters import CharacterFiles
from storystate_workers.characters.saving import save_character
from storystate_workers.work import Work, handles

NAMED_CONVERSATIONS = 3


@handles(PublishVersion)
async def publish(work: Work, request: PublishVersion) -> Answer:
    files = await CharacterFiles.open(work.services.database, work.caller, work.subject)
    check_if_match(request.if_match, "The working copy", files.record.etag)
    published = files.publish(work.caller, request.note)
    files.save(work.transaction, work.caller, files.record.view)
    return Answer.of(published.view(), 201)


@handles(RestoreVersion)
async def restore(work: Work, request: RestoreVersion) -> Answer:
    files = await CharacterFiles.open(work.services.database, work.caller, work.subject)
    check_if_match(request.if_match, "The working copy", files.record.etag)
    files.index = (await files.at(work.caller, files.record.publication(request.version).pin)).index
    return Answer.of(await save_character(work.services, work.caller, files, work.transaction))


@handles(DeleteVersion)
async def delete(work: Work, request: DeleteVersion) -> Answer:
    files = await CharacterFiles.open(work.services.database, work.caller, work.subject)
    pin = files.record.publication(request.version).pin
    playing = Namespace(work.caller.namespace).character(files.id).playing(pin.manifest)
    ids, more = await indexes.page(work.services.database, playing, None, NAMED_CONVERSATIONS)
    if ids:
        raise Conflict(
            f"Version {pin.number} is played in {', '.join(map(repr, ids))}{' and more' if more else ''}. "
            "PATCH those conversations with another `version`, or delete them."
        )
    work.transaction.require_gone(playing)
    files.withdraw(pin, (await files.at(work.caller, pin)).index)
    files.save(work.transaction, work.caller, files.record.view)
    return Answer(204)
