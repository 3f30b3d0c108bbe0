"""Asking for a pass, and choosing the messages that it reads."""

from collections.abc import Sequence
from itertools import takewhile

from storystate.contracts.tracking import PassOrder
from storystate.errors import Conflict
from storystate.storage.state import passes
from storystate.storage.state.conversation import Conversation
from storystate.storage.state.messages import Messages, Placed
from storystate.storage.state.passes import Pass
from storystate.storage.state.turns import is_reply
from storystate_workers.engine.inner_calls import MOST_CHARACTERS
from storystate_workers.work import Work

MOST_MESSAGES = 16
MOST_MADE_CALLS = 50


async def after_reply(work: Work, conversation: Conversation, order: PassOrder, *, is_asked: bool) -> None:
    """A reply that `is_asked` answers the user's last words, whatever stands between. Any other continues a reply."""
    character = await work.character(conversation)
    if character.tracked_agents:
        last, _ = await Messages(conversation).last(MOST_MESSAGES)
        replies = len(_trailing(last, of_user=False)) if is_asked else 1
        made = [call for call in order.made if len(call.arguments) <= MOST_CHARACTERS][:MOST_MADE_CALLS]
        model = character.config.chat.tracking_model or order.model
        ids = [last[-1].id] if order.tracked else _ids(last, replies)
        wanted = Pass(model=model, messages=ids, made=made, tracked=order.tracked)
        wanted.window = order.window if model == order.model else None
        await passes.begin(conversation, work.transaction, wanted)


async def on_request(work: Work, conversation: Conversation, model: str | None) -> None:
    """For a turn whose pass has failed, or that has had none."""
    turn_id, character = conversation.turn_id, await work.character(conversation)
    if conversation.turn.status == "pending":
        raise Conflict(f"The reply at {turn_id!r} is still being written. Track it once it is complete.")
    if not character.tracked_agents:
        raise Conflict("The character has no agent whose state can be tracked.")
    if failed := await passes.find(conversation, turn_id):
        wanted = Pass(model=failed.model, messages=failed.messages, made=failed.made, tracked=failed.tracked)
    else:
        last, _ = await Messages(conversation).last(MOST_MESSAGES)
        if not last or last[-1].turn != turn_id:
            raise Conflict(f"The turn {turn_id!r} has no messages to track. POST its exchange to /messages first.")
        own = [message for message in _trailing(last, of_user=False) if message.turn == turn_id]
        wanted = Pass(model=None, messages=_ids(last, len(own)))
    wanted.model = model or character.config.chat.tracking_model or wanted.model
    await passes.begin(conversation, work.transaction, wanted)


def _ids(last: Sequence[Placed], replies: int) -> list[str]:
    """Of so many last replies, and of the user's messages just before them."""
    asked = _trailing(last[: len(last) - replies], of_user=True)
    return [message.id for message in last[len(last) - replies - len(asked) :]]


def _trailing(messages: Sequence[Placed], *, of_user: bool) -> list[Placed]:
    return list(takewhile(lambda message: is_reply(message.mark) != of_user, reversed(messages)))
