from contextlib import suppress
from typing import Annotated

from litestar import Controller, Response, delete, get, post, put
from litestar.params import FromPath, JSONBody, QueryParameter

from storystate import cards, exact_json
from storystate.api.access import AUTHOR
from storystate.api.answers import attachment
from storystate.api.bodies import Batch
from storystate.api.openapi import RAW_BODY
from storystate.api.parameters import PAGE_SIZE, Cursor, IfMatch, IfNoneMatch, Limit, after_of, cursor_of
from storystate.api.problems import STEPWISE
from storystate.api.request import CHARACTER_BODY, FILE_BODY, ApiRequest, as_text, batch
from storystate.contracts.characters import (
    CONFIG_FILE,
    Acknowledge,
    BinaryFile,
    CharacterDetails,
    CharacterPage,
    CharacterSummary,
    CharacterUpload,
    CharacterView,
    EditCharacterFile,
    SaveCharacter,
)
from storystate.contracts.names import check_id
from storystate.errors import Invalid, NotFound, TooLarge
from storystate.storage import deletion
from storystate.storage.redis import indexes
from storystate.storage.redis.transaction import until_fresh
from storystate.storage.tenancy.characters import CharacterFiles

ONE = "/{character_id:str}"
FILE = ONE + "/files/{path:path}"
MOST_WITH_DETAILS = 60
LONGEST_LISTED_NAME = 200


def _as_bytes(file: str | BinaryFile) -> BinaryFile:
    """One emoji makes Python spend four bytes on each character of a text."""
    return BinaryFile(file.encode()) if isinstance(file, str) else file


FILES = Batch("files", "character_files", tolerated=50_000, shrink=_as_bytes)


class Characters(Controller):
    path = "/v1/characters"
    tags = ["Characters"]
    opt = AUTHOR

    @get()
    async def list_characters(
        self,
        request: ApiRequest,
        cursor: Cursor = None,
        limit: Limit = PAGE_SIZE,
        details: Annotated[bool, QueryParameter(description=f"A page then has {MOST_WITH_DETAILS} at most.")] = False,
    ) -> CharacterPage:
        limit = min(limit, MOST_WITH_DETAILS) if details else limit
        ids, end = await indexes.page(request.database, request.namespace.characters, after_of(cursor, str), limit)
        found = await _with_details(request, ids) if details else list(map(CharacterSummary, ids))
        return CharacterPage(found, cursor_of(end))

    @put(ONE, opt=CHARACTER_BODY | as_text("config") | batch(FILES))
    async def save_character(
        self,
        request: ApiRequest,
        character_id: FromPath[str],
        data: JSONBody[CharacterUpload],
        if_none_match: IfNoneMatch = None,
    ) -> Response[CharacterView]:
        """Create the character or replace all of its files, whole or not at all. Conversations keep their state."""
        await _check_file_count(request, character_id, len(data.files))
        files = {path: _as_bytes(file).base64 for path, file in data.files.items()}
        if data.config is not None:
            if CONFIG_FILE in files:
                raise Invalid(f"The body has both `config` and a file {CONFIG_FILE}. Send one of them.")
            files[CONFIG_FILE] = exact_json.pretty(request.take_text())
        operation = SaveCharacter(files, bool(if_none_match))
        return await request.submit_to_character(check_id("character", character_id), operation)

    @get(ONE)
    async def get_character(self, request: ApiRequest, character_id: FromPath[str]) -> Response[CharacterView]:
        """Its ETag changes with any file, and is for the If-Match of publishing and restoring."""
        record = (await CharacterFiles.open(request.database, request.caller, character_id)).record
        return Response(record.view, headers={"ETag": record.etag})

    @delete(ONE, opt=STEPWISE)
    async def delete_character(self, request: ApiRequest, character_id: FromPath[str]) -> None:
        """Deletes its conversations and its users' shared stores too."""
        await CharacterFiles.open(request.database, request.caller, character_id)
        await deletion.delete_character(request.database, request.namespace, character_id)

    @post(ONE + "/acknowledge", status_code=200)
    async def acknowledge_custom_code(
        self, request: ApiRequest, character_id: FromPath[str]
    ) -> Response[CharacterView]:
        """Clear `unverified` until a new custom agent is enabled."""
        return await request.submit_to_character(character_id, Acknowledge())

    @get(FILE, media_type="application/octet-stream")
    @until_fresh
    async def get_character_file(
        self, request: ApiRequest, character_id: FromPath[str], path: FromPath[str]
    ) -> Response[bytes]:
        path = request.file_path(path)
        files = await CharacterFiles.open(request.database, request.caller, character_id)
        return attachment(path, await files.read(path), files.info(path).etag)

    @put(FILE, opt=FILE_BODY | RAW_BODY)
    async def save_character_file(
        self,
        request: ApiRequest,
        character_id: FromPath[str],
        path: FromPath[str],
        if_match: IfMatch = None,
        if_none_match: IfNoneMatch = None,
    ) -> Response[CharacterView]:
        edit = EditCharacterFile(request.file_path(path), await request.body(), if_match, bool(if_none_match))
        return await request.submit_to_character(character_id, edit)

    @delete(FILE, status_code=200)
    async def delete_character_file(
        self, request: ApiRequest, character_id: FromPath[str], path: FromPath[str], if_match: IfMatch = None
    ) -> Response[CharacterView]:
        return await request.submit_to_character(
            character_id, EditCharacterFile(request.file_path(path), None, if_match)
        )


async def _check_file_count(request: ApiRequest, character_id: str, count: int) -> None:
    """Ahead of the worker's check, which would first be sent them all. Past a lowered limit it may not grow."""
    if count > (limit := request.caller.limits.character_files):
        saved = await CharacterFiles.open_or_begin(request.database, request.caller, character_id)
        if count > len(saved.index):
            raise TooLarge(f"A character may have {limit:,} files (limit character_files).")


async def _with_details(request: ApiRequest, ids: list[str]) -> list[CharacterSummary]:
    """One at a time, since a record can be large. Those that have been deleted meanwhile are left out."""
    found = []
    for character_id in ids:
        with suppress(NotFound):
            files = await CharacterFiles.open(request.database, request.caller, character_id)
            found.append(CharacterSummary(character_id, _details(files)))
    return found


def _details(files: CharacterFiles) -> CharacterDetails:
    view, name = files.record.view, cards.text_in(cards.config_of(files).get("name"))[:LONGEST_LISTED_NAME]
    has_errors = any(diagnostic.severity == "error" for diagnostic in view.diagnostics)
    return CharacterDetails(name or None, [agent.id for agent in view.agents], has_errors, view.unverified)


ROUTES = [Characters]
