"""The calls that agents make during a reply: from a hook, from a tool or as a sub-agent.

The API knows only the model's own, and a tracking pass must be told of all. They wait in the draft's state, so a
call that is taken back is forgotten with its writes.
"""

import msgspec

from storystate.contracts.tracking import MadeCall
from storystate.storage.state.conversation import Conversation

INNER_CALLS = "/inner-calls"
# A pass is told of no call with longer arguments.
MOST_CHARACTERS = 2000


def note(conversation: Conversation, name: str, arguments: str) -> None:
    if conversation.turn.status == "pending" and len(arguments) <= MOST_CHARACTERS:
        conversation.state.append(INNER_CALLS, msgspec.json.encode(MadeCall(name, arguments)))


async def take(conversation: Conversation) -> list[MadeCall]:
    rows = await conversation.state.scan(INNER_CALLS)
    for row in rows:
        await conversation.state.delete(INNER_CALLS, row.key)
    return [msgspec.json.decode(row.value, type=MadeCall) for row in rows]
