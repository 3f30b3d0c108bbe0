"""The work that a conversation's summary still needs: its place on the agenda, and how to ask the model."""

import time

import msgspec
from msgspec import Struct

from storystate.storage.queue import agenda
from storystate.storage.redis.transaction import Transaction
from storystate.storage.state.cells import Cells
from storystate.storage.state.conversation import Conversation

ORDER = ("summary", "order")


class Order(Struct, frozen=True, omit_defaults=True):
    # The last reply's model, and the window that its request named.
    model: str | None = None
    context_tokens: int | None = None
    # Since a chapter was last written.
    setbacks: int = 0


async def read_order(records: Cells) -> Order:
    return msgspec.json.decode(await records.get(*ORDER) or b"{}", type=Order)


async def write_order(records: Cells, order: Order) -> None:
    if order != await read_order(records):
        await records.put(*ORDER, msgspec.json.encode(order))


def schedule(conversation: Conversation, transaction: Transaction, seconds: float = 0) -> None:
    agenda.SUMMARIES.schedule(transaction, _item(conversation), time.time() + seconds)


def strike_off(conversation: Conversation, transaction: Transaction) -> None:
    agenda.SUMMARIES.remove(transaction, _item(conversation))


def _item(conversation: Conversation) -> agenda.Item:
    return agenda.Item(conversation.caller.tenant, conversation.keys.root, "")
