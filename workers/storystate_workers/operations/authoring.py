from storystate.contracts.authoring import CheckAgentFile, LanguageList, ListLanguages
from storystate.contracts.jobs import Answer
from storystate.contracts.names import check_path
from storystate.storage.tenancy.characters import CharacterFiles
from storystate_workers.custom.loading import check_file
from storystate_workers.custom.starters import describe
from storystate_workers.sandboxes.languages import languages
from storystate_workers.work import Work, handles


@handles(ListLanguages)
async def list_languages(work: Work, _: ListLanguages) -> Answer:
    return Answer.of(LanguageList([describe(language) for language in languages().values()]))


@handles(CheckAgentFile)
async def check_agent_file(work: Work, operation: CheckAgentFile) -> Answer:
    files = await CharacterFiles.open(work.services.database, work.caller, work.subject)
    files.put(check_path(operation.file.path), operation.file.source.encode())
    return Answer.of(await check_file(work.services, work.caller, files, operation.file.path))
