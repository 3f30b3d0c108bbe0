from storystate import exact_json
from storystate.contracts.characters import CONFIG_FILE, Acknowledge, EditCharacterFile, SaveCharacter
from storystate.contracts.etags import check_if_match, check_is_new
from storystate.contracts.jobs import Answer
from storystate.errors import Invalid, PreconditionFailed
from storystate.storage.tenancy.characters import CharacterFiles
from storystate_workers.characters.saving import save_character
from storystate_workers.engine.config import ACKNOWLEDGED_KEY, Config, read_config
from storystate_workers.work import Work, handles


@handles(SaveCharacter)
async def replace_files(work: Work, operation: SaveCharacter) -> Answer:
    files = await CharacterFiles.open_or_begin(work.services.database, work.caller, work.subject)
    check_is_new(operation.create_only, f"The character {files.id!r}", exists=bool(files.saved))
    acknowledged = await _acknowledged(files)
    files.index.clear()
    await files.put_all({CONFIG_FILE: b"{}\n"} | operation.files)
    await _take_config(work, files, acknowledged)
    return await _save(work, files)


@handles(EditCharacterFile)
async def edit_file(work: Work, edit: EditCharacterFile) -> Answer:
    files = await CharacterFiles.open(work.services.database, work.caller, work.subject)
    check_is_new(edit.create_only, f"The file {edit.path!r}", exists=edit.path in files.index)
    if edit.if_match is not None:
        if edit.path not in files.index:
            raise PreconditionFailed(f"The file {edit.path!r} is gone. Save it without If-Match to make it again.")
        check_if_match(edit.if_match, f"The file {edit.path!r}", files.index[edit.path].etag)
    if edit.content is not None:
        acknowledged = await _acknowledged(files) if edit.path == CONFIG_FILE else None
        await files.put_all({edit.path: edit.content})
        if acknowledged is not None:
            await _take_config(work, files, acknowledged)
        return await _save(work, files, files.index[edit.path].etag)
    if edit.path == CONFIG_FILE:
        raise Invalid(f"A character needs its {CONFIG_FILE}. Replace it, or delete the character.")
    files.info(edit.path)
    del files.index[edit.path]
    return await _save(work, files)


@handles(Acknowledge)
async def acknowledge(work: Work, _: Acknowledge) -> Answer:
    files = await CharacterFiles.open(work.services.database, work.caller, work.subject)
    config = await read_config(files)
    if config.unverified:
        _write_acknowledged(files, config, config.custom_code.union(config.acknowledged))
    return await _save(work, files)


async def _acknowledged(files: CharacterFiles) -> set[str]:
    return set((await read_config(files)).acknowledged) if files.saved else set()


async def _take_config(work: Work, files: CharacterFiles, acknowledged: set[str]) -> None:
    config = await read_config(files, work.caller.limits.json_depth)
    if config.chat_faults:
        raise Invalid(f"{CONFIG_FILE} is wrong: {' '.join(config.chat_faults)}")
    # An author's own copy of the config knows nothing of what was acknowledged here, and must not undo it.
    if ACKNOWLEDGED_KEY not in config.document and (still_used := acknowledged & config.custom_code):
        _write_acknowledged(files, config, still_used)


def _write_acknowledged(files: CharacterFiles, config: Config, agents: set[str]) -> None:
    files.put(CONFIG_FILE, exact_json.as_file(config.document | {ACKNOWLEDGED_KEY: sorted(agents)}))


async def _save(work: Work, files: CharacterFiles, etag: str | None = None) -> Answer:
    return Answer.of(await save_character(work.services, work.caller, files, work.transaction), etag=etag)
