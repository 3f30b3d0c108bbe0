"""What a chat list shows of a conversation.

The last message is read when it is asked for. Keeping it in the record would cost each move of the head a read.
"""

from datetime import UTC, datetime

from storystate.contracts.conversations import PREVIEW_CHARACTERS, ConversationView, LastMessage
from storystate.storage.state.conversation import Conversation
from storystate.storage.state.messages import Messages

# How far back to look past messages that were deleted, or that hold only a tool call.
LOOKED_AT = 16


async def overview(conversation: Conversation) -> ConversationView:
    """For a conversation that is at its head."""
    view = conversation.record.view()
    view.last_message = await _last_message(Messages(conversation))
    if conversation.record.updated is None:
        # The first release kept no such time. A client can date a message as it likes.
        times = [view.created, conversation.turn.view(conversation.turn_id).created]
        if view.last_message and view.last_message.time <= datetime.now(UTC):
            times.append(view.last_message.time)
        view.updated = max(times)
    return view


async def _last_message(messages: Messages) -> LastMessage | None:
    for limit in (1, LOOKED_AT):
        placed, is_all = await messages.last(limit)
        # One at a time, since each may be very long.
        for each in reversed(placed):
            for message in await messages.get_many([each.id]):
                if text := message.content.strip():
                    return LastMessage(message.id, message.role, message.name, text[:PREVIEW_CHARACTERS], message.time)
        if is_all:
            break
    return None
