"""What players may know of a character."""

import asyncio
from typing import Annotated
from urllib.parse import quote

from litestar import Response, get
from litestar.openapi import ResponseSpec
from litestar.params import FromPath, QueryParameter

from storystate import avatars, cards
from storystate.api.access import END_USER
from storystate.api.parameters import CHARACTER
from storystate.api.request import ApiRequest
from storystate.card_macros import as_plain_text
from storystate.contracts.characters import Profile
from storystate.errors import Forbidden, NotFound
from storystate.storage.redis.transaction import until_fresh
from storystate.storage.state.conversation import Conversation
from storystate.storage.tenancy.characters import CharacterFiles, Pin

_UNCHANGED = {304: ResponseSpec(None, description="If-None-Match has the picture's ETag.")}

Version = Annotated[
    str | None,
    QueryParameter(
        pattern=r"^(latest|[1-9][0-9]{0,9})$",
        description="A published version's number, or `latest`. Default: the working copy, or what a token would play.",
    ),
]


@get(CHARACTER + "/profile", tags=["Characters"], opt=END_USER)
@until_fresh
async def get_profile(request: ApiRequest, character_id: FromPath[str], version: Version = None) -> Profile:
    """What a frontend shows of a character, and nothing of its definition."""
    files = await _open(request, character_id, version)
    return await asyncio.to_thread(_profile, files, await cards.read_front(files), version)


@get(CHARACTER + "/avatar", tags=["Characters"], opt=END_USER, media_type="image/*", responses=_UNCHANGED)
@until_fresh
async def get_avatar(request: ApiRequest, character_id: FromPath[str], version: Version = None) -> Response[bytes]:
    """The character's picture, without the card that a PNG may hold."""
    files = await _open(request, character_id, version)
    assets = None if avatars.AVATAR_FILE in files.index else (await cards.read_front(files)).assets
    if not (path := avatars.avatar_path(files.index, assets)):
        raise NotFound(f"The character {character_id!r} has no avatar. Its author can add {avatars.AVATAR_FILE}.")
    headers = {"ETag": files.info(path).etag, "Cache-Control": "private, no-cache", "X-Content-Type-Options": "nosniff"}
    if request.header(b"if-none-match") == headers["ETag"]:
        return Response(b"", status_code=304, headers=headers)
    content = await files.read(path)
    if not (media_type := avatars.picture_type(content)):
        raise NotFound(f"The avatar of {character_id!r} is not a PNG, JPEG, GIF, WebP or AVIF picture.")
    if media_type == "image/png":
        content = await asyncio.to_thread(avatars.bare_png, content)
    return Response(content, media_type=media_type, headers=headers)


def _profile(files: CharacterFiles, card: cards.Front, version: str | None) -> Profile:
    config = cards.config_of(files)
    called = cards.display_name(config, files.id)
    written = card.creator_notes_multilingual if "creator_notes" not in config else None
    translated = {key: cards.text_in(text) for key, text in written.items()} if isinstance(written, dict) else {}
    has_avatar = avatars.avatar_path(files.index, card.assets)
    query = f"?version={version}" if version else ""
    return Profile(
        id=files.id,
        name=cards.text_in(config.get("name")) or files.id,
        greetings=[as_plain_text(text, called) for text in cards.texts_in(config.get("greetings"))],
        tags=cards.texts_in(config.get("tags", card.tags)),
        creator=cards.text_in(config.get("creator", card.creator)),
        creator_notes=translated.get("en") or cards.text_in(config.get("creator_notes", card.creator_notes)),
        creator_notes_multilingual=translated,
        avatar=f"/v1/characters/{quote(files.id, safe='')}/avatar{query}" if has_avatar else None,
    )


async def _open(request: ApiRequest, character_id: str, version: str | None) -> CharacterFiles:
    working = await CharacterFiles.open(request.database, request.caller, character_id)
    if not request.auth.is_token:
        pin = working.record.publication("latest" if version == "latest" else int(version)).pin if version else None
        return await working.at(request.caller, pin)
    pin = await _played_by_token(request, working)
    if version not in (None, "latest", pin and str(pin.number)):
        raise Forbidden("A token cannot choose another version. Leave `version` out.")
    return await working.at(request.caller, pin)


async def _played_by_token(request: ApiRequest, working: CharacterFiles) -> Pin | None:
    """One that is bound to a conversation plays that one's versions."""
    bound, latest = request.auth.conversation, working.record.latest
    conversation = await Conversation.peek(request.database, request.caller, bound) if bound else None
    if conversation is None or not (record := conversation.record).is_open_to(request.caller):
        return latest
    return record.pin if record.character == working.id else record.cast.get(working.id) or latest


ROUTES = [get_profile, get_avatar]
