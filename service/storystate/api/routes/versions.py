from typing import Annotated

from litestar import Controller, Response, delete, get, post
from litestar.params import FromPath, JSONBody, PathParameter

from storystate.api.access import AUTHOR
from storystate.api.answers import attachment
from storystate.api.parameters import CHARACTER, PAGE_SIZE, Cursor, IfMatch, Limit, after_of, cursor_of
from storystate.api.request import ApiRequest
from storystate.contracts.characters import CharacterView
from storystate.contracts.conversations import LAST_VERSION
from storystate.contracts.versions import (
    DeleteVersion,
    NewVersion,
    PublishVersion,
    RestoreVersion,
    VersionDetails,
    VersionPage,
    VersionView,
)
from storystate.storage.redis.transaction import until_fresh
from storystate.storage.tenancy.characters import CharacterFiles, Publication

ONE = "/{version:int}"

Number = Annotated[int, PathParameter(ge=1, le=LAST_VERSION)]


class Versions(Controller):
    path = CHARACTER + "/versions"
    tags = ["Characters"]
    opt = AUTHOR

    @post()
    async def publish_version(
        self,
        request: ApiRequest,
        character_id: FromPath[str],
        data: JSONBody[NewVersion | None] = None,
        if_match: IfMatch = None,
    ) -> Response[VersionView]:
        """Freeze the working copy. Conversations that play the version are not touched by later edits."""
        return await request.submit_to_character(character_id, PublishVersion(data.note if data else None, if_match))

    @get()
    async def list_versions(
        self, request: ApiRequest, character_id: FromPath[str], cursor: Cursor = None, limit: Limit = PAGE_SIZE
    ) -> VersionPage:
        """Oldest first."""
        files, after = await CharacterFiles.open(request.database, request.caller, character_id), after_of(cursor, int)
        rest = [each.view() for each in files.record.published.listed if each.pin.number > (after or 0)]
        return VersionPage(rest[:limit], cursor_of(rest[limit - 1].version if len(rest) > limit else None))

    @get(ONE)
    async def get_version(self, request: ApiRequest, character_id: FromPath[str], version: Number) -> VersionDetails:
        published, files = await _open(request, character_id, version)
        return VersionDetails(version, published.note, published.created, files.record.view)

    @get(ONE + "/files/{path:path}", media_type="application/octet-stream")
    @until_fresh
    async def get_version_file(
        self, request: ApiRequest, character_id: FromPath[str], version: Number, path: FromPath[str]
    ) -> Response[bytes]:
        path = request.file_path(path)
        _, files = await _open(request, character_id, version)
        return attachment(path, await files.read(path), files.info(path).etag)

    @post(ONE + "/restore", status_code=200)
    async def restore_version(
        self, request: ApiRequest, character_id: FromPath[str], version: Number, if_match: IfMatch = None
    ) -> Response[CharacterView]:
        """Replace the working copy with this version's files."""
        return await request.submit_to_character(character_id, RestoreVersion(version, if_match))

    @delete(ONE)
    async def delete_version(self, request: ApiRequest, character_id: FromPath[str], version: Number) -> Response[None]:
        """Only one that no conversation plays. Its number is not given again."""
        return await request.submit_to_character(character_id, DeleteVersion(version))


async def _open(request: ApiRequest, character_id: str, version: int) -> tuple[Publication, CharacterFiles]:
    working = await CharacterFiles.open(request.database, request.caller, character_id)
    published = working.record.publication(version)
    return published, await working.at(request.caller, published.pin)


ROUTES = [Versions]
