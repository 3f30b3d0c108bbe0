import asyncio
from typing import Any, TypeVar

from msgspec import structs

from storystate import exact_json
from storystate.cards import CARD_FILE, display_name
from storystate.contracts.characters import CONFIG_FILE
from storystate.contracts.etags import check_is_new
from storystate.contracts.importing import CharacterImported, ChatImported, ChatLine, ImportCharacter, ImportChat
from storystate.contracts.jobs import Answer
from storystate.contracts.limits import MIB, Limits
from storystate.errors import Conflict, Invalid, Relayed, TooLarge
from storystate.storage.state import transcripts
from storystate.storage.tenancy.characters import CharacterFiles
from storystate_workers.characters.saving import save_character
from storystate_workers.custom.loading import AGENTS_FOLDER
from storystate_workers.engine.config import ACKNOWLEDGED_KEY, Config, parse_config, read_config
from storystate_workers.engine.sandboxing import limits_in_sandbox, sandboxes
from storystate_workers.importing import lorebooks
from storystate_workers.importing.documents import listed
from storystate_workers.importing.keeping import FromCard
from storystate_workers.importing.messages import ENGINE, Lore, Parsed, Project, ReadCharacter, ReadChat
from storystate_workers.sandboxes.limits import Killed
from storystate_workers.sandboxes.limits import Limits as SandboxLimits
from storystate_workers.summaries import planning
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
    config = await read_config(files) if files.saved else parse_config(b"{}")
    request = ReadCharacter(operation.content, operation.lorebook_name, display_name(config.document, files.id), limits)
    imported, notes = await _parse(work, request, Parsed[Project | Lore], limits.character_bytes)
    if isinstance(imported, Lore):
        notes += await _lost_book(files, imported, operation.lorebook_name)
        _add_lore(files, config, lorebooks.parts(imported, operation.lorebook_name))
        brought = set(lorebooks.places(operation.lorebook_name).values())
    else:
        notes += await _replace_files(files, config, imported, operation.keep, limits.json_depth)
        brought = set(imported.files)
    view = await save_character(work.services, work.caller, files, work.transaction)
    # Such as a lore entry's feature or a macro that is not played. The author need look in one place only.
    notes += [
        f"{each.path}: {each.message}"
        for each in view.diagnostics
        if each.severity == "warning" and each.path in brought
    ]
    return Answer.of(CharacterImported(**structs.asdict(view), notes=notes))


@handles(ImportChat)
async def import_chat(work: Work, operation: ImportChat) -> Answer:
    conversation, limits = await work.conversation(), work.caller.limits
    if not (operation.append or await transcripts.is_empty(conversation)):
        raise Conflict("The conversation has begun. Import into a new conversation, or go on with `?append=true`.")
    request = ReadChat(operation.content, limits)
    lines, notes = await _parse(work, request, Parsed[list[ChatLine]], limits.large_request_bytes)
    await transcripts.add(conversation, lines, work.transaction)
    await planning.in_any_case(work, conversation)
    return Answer.of(ChatImported(conversation.turn_id, sum(len(line.swipes) for line in lines), len(lines), notes))


def room_for(limits: Limits, most_bytes: int) -> SandboxLimits:
    usual = limits_in_sandbox(limits)
    return structs.replace(
        usual,
        cpu_seconds=usual.cpu_seconds + most_bytes / BYTES_PER_CPU_SECOND,
        memory_bytes=usual.memory_bytes + most_bytes * COPIES_IN_MEMORY,
        message_bytes=usual.message_bytes + most_bytes,
    )


async def _parse(
    work: Work, request: ReadCharacter | ReadChat, answer: type[Parsed[T]], most_bytes: int
) -> tuple[T, list[str]]:
    limits = room_for(work.caller.limits, most_bytes)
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
    return parsed.value, parsed.notes


async def _replace_files(files: CharacterFiles, old: Config, project: Project, keep: bool, max_depth: int) -> list[str]:
    """Gives the notes on what the author loses by it."""
    new, before = parse_config(project.files[CONFIG_FILE], max_depth), dict(files.index)
    from_card = await asyncio.to_thread(FromCard.of, await files.read(CARD_FILE) if CARD_FILE in before else None)
    files.index = {path: before[path] for path in from_card.added_paths(before, project.files)} if keep else {}
    await files.put_all(project.files)
    changed = [path for path in project.files if before.get(path) != files.index[path]]
    config = from_card.merged(old, new) if keep and before else dict(new.document)
    # Whether to trust the code is for the importer to say, not for whoever made the file.
    config.pop(ACKNOWLEDGED_KEY, None)
    if keep and old.acknowledged and not any(path.startswith(f"{AGENTS_FOLDER}/") for path in changed):
        config[ACKNOWLEDGED_KEY] = old.acknowledged
    if config != new.document:
        files.put(CONFIG_FILE, exact_json.as_file(config))
    if not keep:
        lost = from_card.lost(before, project.files, old, new)
        return [f"These agents and files were removed, which `?keep=true` prevents: {listed(lost)}."] if lost else []
    replaced = [path for path in changed if path in before and path not in (CONFIG_FILE, CARD_FILE)]
    return (
        [f"The import has its own version of these files, and replaced them: {listed(replaced)}."] if replaced else []
    )


async def _lost_book(files: CharacterFiles, lore: Lore, name: str) -> list[str]:
    if lore.path not in files.index or await files.read(lore.path) == lore.text:
        return []
    return [f"This replaced the book named {name!r}. To have both, import each with a `?name=` of its own."]


def _add_lore(files: CharacterFiles, config: Config, parts: list[tuple[dict[str, Any], bytes]]) -> None:
    """A lorebook replaces one of the same name, and nothing else."""
    agents = list(config.document.get("agents") or ())
    for new, content in parts:
        place = next((index for index, entry in enumerate(config.entries) if entry.id == new["id"]), None)
        if place is None and new["contextFile"] not in files.index:
            agents.append(new)
        elif place is not None and all(
            config.entries[place].config.get(key) == new[key] for key in ("implementation", "contextFile")
        ):
            agents[place] = config.entries[place].config | new
        else:
            raise Conflict(
                f"The character uses {new['id']!r} or {new['contextFile']!r} for something else. "
                "Give the lorebook another `name` in the query."
            )
        files.put(new["contextFile"], content)
    files.put(CONFIG_FILE, exact_json.as_file(config.document | {"agents": agents}))
