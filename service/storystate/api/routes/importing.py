from typing import Annotated, Literal

from litestar import Response, get, post
from litestar.params import FromPath, QueryParameter

from storystate.api.access import AUTHOR
from storystate.api.answers import attachment, zip_attachment
from storystate.api.openapi import RAW_BODY
from storystate.api.parameters import CHARACTER, CONVERSATION, IfNoneMatch
from storystate.api.request import CHARACTER_BODY, LARGE_BODY, ApiRequest
from storystate.contracts.importing import (
    CharacterImported,
    ChatImported,
    ExportCard,
    ImportCharacter,
    ImportChat,
    is_shared,
)
from storystate.contracts.names import check_id
from storystate.errors import Conflict
from storystate.fairness import loading
from storystate.storage.redis.transaction import until_fresh
from storystate.storage.tenancy.characters import CharacterFiles

LorebookName = Annotated[
    str,
    QueryParameter(pattern=r"^[A-Za-z0-9_-]{1,64}$(?!\n)", description="For a lorebook: names its file and its tool."),
]
Keep = Annotated[bool, QueryParameter(description="Keep the agents and files that the author added.")]
Format = Annotated[
    Literal["zip", "charx", "png", "json"], QueryParameter(name="format", description="All but `zip` are V3 cards.")
]
Append = Annotated[bool, QueryParameter(description="Go on from the head, as for the next part of a long chat.")]


@get(CHARACTER + "/export", tags=["Characters"], opt=AUTHOR, media_type="application/octet-stream")
async def export_character(request: ApiRequest, character_id: FromPath[str], kind: Format = "zip") -> Response[bytes]:
    """The character's files, without conversations or logs, as a zip or a card. Refused while any has an error."""
    if kind == "zip":
        return await zip_attachment(character_id, (await _shared_files(request, character_id)).items())
    await _open_for_export(request, character_id)
    answer = await request.services.dispatcher.to_character(request.caller, character_id, ExportCard(kind))
    return attachment(f"{character_id}.{kind}", answer.checked().body)


@post(CHARACTER + "/import", tags=["Characters"], opt=AUTHOR | CHARACTER_BODY | RAW_BODY, status_code=200)
async def import_character(
    request: ApiRequest,
    character_id: FromPath[str],
    name: LorebookName = "lorebook",
    keep: Keep = False,
    if_none_match: IfNoneMatch = None,
) -> Response[CharacterImported]:
    """A zip or a card (JSON, PNG, CHARX, BYAF) creates or replaces the character. A lorebook is added to it."""
    operation = ImportCharacter(await request.body(), name, bool(if_none_match), keep)
    return await request.submit_to_character(check_id("character", character_id), operation)


@post(CONVERSATION + "/import", tags=["Conversations"], opt=AUTHOR | LARGE_BODY | RAW_BODY, status_code=200)
async def import_chat(
    request: ApiRequest, conversation_id: FromPath[str], append: Append = False
) -> Response[ChatImported]:
    """Fill a new conversation from a SillyTavern chat, as JSONL or a JSON array. Each swipe becomes a turn."""
    return await request.submit(conversation_id, ImportChat(await request.body(), append))


async def _open_for_export(request: ApiRequest, character_id: str) -> CharacterFiles:
    files = await CharacterFiles.open(request.database, request.caller, character_id)
    for diagnostic in files.record.view.diagnostics:
        if diagnostic.severity == "error":
            place = diagnostic.path + (f", line {diagnostic.line}" if diagnostic.line else "")
            raise Conflict(f"A character with errors cannot be exported. Fix {place}: {diagnostic.message}")
    return files


@until_fresh
async def _shared_files(request: ApiRequest, character_id: str) -> dict[str, bytes]:
    files = await _open_for_export(request, character_id)
    paths = sorted(filter(is_shared, files.index))
    await loading.make_room(sum(files.info(path).size for path in paths))
    return {path: await files.read(path) for path in paths}


ROUTES = [export_character, import_character, import_chat]
