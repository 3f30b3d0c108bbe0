"""The store that holds a branch's summary. Its chapters lie beside the messages, whose edits must reach them."""

from collections.abc import Sequence
from typing import Any

import msgspec
from msgspec import Struct, field

from storystate import exact_json
from storystate.contracts.stores import Beginning
from storystate.contracts.summary import Placed
from storystate.storage.state.conversation import Conversation
from storystate.storage.state.outlines import Outline
from storystate_workers.engine.failures import InvalidStore, StoreFull
from storystate_workers.engine.schemas import object_schema
from storystate_workers.engine.store import TypedStore

MOST_CHAPTERS = 1000


class Shown(Struct, forbid_unknown_fields=True):
    first: str = field(name="from")
    last: str = field(name="to")
    text: str


class Document(Struct, forbid_unknown_fields=True):
    chapters: list[Shown] = []


class OutlineStore(TypedStore):
    # The scene sets it. A default file is read without one.
    conversation: Conversation | None = None

    @classmethod
    def schema(cls) -> dict[str, Any]:
        return object_schema(Document)

    async def chapters(self, revised: Sequence[str] = ()) -> list[Placed]:
        """Those that have a text, and tell of none of the messages `revised`."""
        if self.conversation is None:
            return []
        return [each for each in (await Outline.open(self.conversation, revised)).placed if each.chapter.text]

    async def dump(self) -> bytes:
        return exact_json.encode(
            Document([Shown(each.first, each.last, each.text) for each, _ in await self.chapters()])
        )

    async def count(self) -> int:
        return len(await self.chapters())

    async def as_default(self, begin: Beginning) -> bytes:
        return exact_json.encode(Document())

    async def replace(self, document: bytes) -> None:
        try:
            written = msgspec.json.decode(document, type=Document).chapters
        except msgspec.ValidationError as error:
            raise InvalidStore(f"The store is wrong: {error}.") from None
        if len(written) > MOST_CHAPTERS:
            raise StoreFull(f"A summary may have {MOST_CHAPTERS:,} chapters. Join some.")
        if self.conversation is None:
            if written:
                raise InvalidStore("Chapters tell of one conversation's messages. Put a backstory in the instructions.")
            return
        outline = await Outline.open(self.conversation)
        await outline.rewrite([(each.first, each.last, each.text) for each in written])
        await save_outline(self.conversation, outline, self.agent_id)


async def save_outline(conversation: Conversation, outline: Outline, agent_id: str) -> None:
    if not outline.is_saved:
        await outline.save()
        conversation.announce("store", {"agent": agent_id, "turn": conversation.turn_id})
