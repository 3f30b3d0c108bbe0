from typing import TypeVar

from msgspec import structs

from storystate import exact_json
from storystate.contracts.characters import CONFIG_FILE
from storystate.contracts.etags import check_is_new
from storystate.contracts.importing import ChatImported, ChatLine, ImportCharacter, ImportChat
from storystate.contracts.jobs import Answer
from storystate.contracts.limits import MIB
from storystate.errors import Conflict, Invalid, Relayed, TooLarge
from storystate.storage.state import transcripts
from storystate.storage.tenancy.characters import CharacterFiles
from storystate_workers.characters.saving import save_character
from storystate_workers.engine.config import ACKNOWLEDGED_KEY, Config, parse_config
from storystate_workers.engine.sandboxing import limits_in_sandbox, sandboxes
from storystate_workers.importing.messages import ENGINE, Lore, Parsed, Project, ReadCharacter, ReadChat
from storystate_workers.sandboxes.limits import Killed
from storystate_workers.work import Work, handles

T = TypeVar("T")

# What reading a file may cost, on top of what the tenant allows a call, by the most that the file can hold.
BYTES_PER_CPU_SECOND = 8 * MIB
COPIES_IN_MEMORY = 6


@handles(ImportCharacter)
async def import_character(work: Work, operation: ImportCharacter) -> Answer:
    limits = work.caller.limits
    files = await CharacterFiles.open_or_begin(work.services.database, work.caller, work.subject)
    check_is_new(operation.create_only, f"The character {files.id!r}", exists=bool(files.saved))
    config = parse_config(await files.read(CONFIG_FILE) if files.saved else b"{}")
    called = name if isinstance(name := config.document.get("name"), str) else files.id
    request = ReadCharacter(operation.content, operation.lorebook_name, called, limits)
    imported = await _parse(work, request, Parsed[Project | Lore], limits.character_bytes)
    if isinstance(imported, Lore):
        _add_lore(files, config, imported)
    else:
        _replace_files(files, imported, limits.json_depth)
    return Answer.of(await save_character(work.services, work.caller, files, work.transaction))


@handles(ImportChat)
async def import_chat(work: Work, operation: ImportChat) -> Answer:
    conversation, limits = await work.conversation(), work.caller.limits
    if not (operation.append or await transcripts.is_empty(conversation)):
        raise Conflict("The conversation has begun. Import into a new conversation, or go on with `?append=true`.")
    lines = await _parse(work, ReadChat(operation.content, limits), Parsed[list[ChatLine]], limits.large_request_bytes)
    await transcripts.add(conversation, lines, work.transaction)
    return Answer.of(ChatImported(conversation.turn_id, sum(len(line.swipes) for line in lines), len(lines)))


async def _parse(work: Work, request: ReadCharacter | ReadChat, answer: type[Parsed[T]], most_bytes: int) -> T:
    usual = limits_in_sandbox(work.caller.limits)
    limits = structs.replace(
        usual,
        cpu_seconds=usual.cpu_seconds + most_bytes / BYTES_PER_CPU_SECOND,
        memory_bytes=usual.memory_bytes + most_bytes * COPIES_IN_MEMORY,
        message_bytes=usual.message_bytes + most_bytes,
    )
    try:
        pool = await sandboxes(work.services)
        parsed = await pool.call(ENGINE, request, answer, tenant=work.caller.tenant, limits=limits)
    except Killed as error:
        if error.reason == "crash":
            raise Invalid("The file could not be read, and is probably damaged. Export it again.") from None
        raise TooLarge(f"Reading the file was stopped: {error}. Import a smaller one.") from None
    if parsed.problem:
        raise Relayed(parsed.problem)
    assert parsed.value is not None
    return parsed.value


def _replace_files(files: CharacterFiles, project: Project, max_depth: int) -> None:
    files.index.clear()
    for path, content in project.files.items():
        files.put(path, content)
    # Whether to trust the code is for the importer to say, not for whoever made the zip.
    config = parse_config(project.files[CONFIG_FILE], max_depth).document
    if ACKNOWLEDGED_KEY in config:
        del config[ACKNOWLEDGED_KEY]
        files.put(CONFIG_FILE, exact_json.as_file(config))


def _add_lore(files: CharacterFiles, config: Config, lore: Lore) -> None:
    """A lorebook replaces one of the same name, and nothing else."""
    agents = list(config.document.get("agents") or ())
    place = next((index for index, entry in enumerate(config.entries) if entry.id == lore.entry["id"]), None)
    if place is None and lore.path not in files.index:
        agents.append(lore.entry)
    elif place is not None and all(
        config.entries[place].config.get(key) == lore.entry[key] for key in ("implementation", "contextFile")
    ):
        agents[place] = config.entries[place].config | lore.entry
    else:
        raise Conflict(
            f"The character uses {lore.entry['id']!r} or {lore.path!r} for something else. "
            "Give the lorebook another `name` in the query."
        )
    files.put(lore.path, lore.text)
    files.put(CONFIG_FILE, exact_json.as_file(config.document | {"agents": agents}))
