import asyncio

from litestar import get
from litestar.params import FromPath

from storystate import cards
from storystate.api.access import AUTHOR
from storystate.api.parameters import CHARACTER
from storystate.api.request import ApiRequest
from storystate.contracts.characters import CardFront
from storystate.storage.redis.transaction import until_fresh
from storystate.storage.tenancy.characters import CharacterFiles


@get(CHARACTER + "/front", tags=["Characters"], opt=AUTHOR)
@until_fresh
async def get_card_front(request: ApiRequest, character_id: FromPath[str]) -> CardFront:
    """What an editor needs beside the profile, whose greetings are plain text."""
    files = await CharacterFiles.open(request.database, request.caller, character_id)
    return await asyncio.to_thread(_front, files, await cards.read_front(files))


def _front(files: CharacterFiles, card: cards.Front) -> CardFront:
    config = cards.config_of(files)
    version = config.get("character_version", card.character_version)
    return CardFront(cards.greetings(config, card), cards.text_in(version))


ROUTES = [get_card_front]
