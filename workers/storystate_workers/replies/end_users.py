"""The replies that a token may not ask for, which only the conversation can tell."""

from storystate.contracts.chat import Briefing
from storystate.errors import Conflict, Forbidden
from storystate.storage.state.conversation import Conversation
from storystate.storage.state.messages import Messages
from storystate.storage.state.turns import mark_of


async def check_draft(conversation: Conversation, briefing: Briefing) -> None:
    if briefing.draft != briefing.place.turn:
        # Its writes would be added to that turn, which the branches after it have not seen.
        raise Conflict(f"The turn {briefing.place.turn!r} exists. Give each attempt at a reply a new turn id, or none.")
    # A message keeps the mark of the text that it was first given.
    if briefing.begun and [mark_of("assistant", briefing.begun)] != (await Messages(conversation).trail()).marks[-1:]:
        raise Forbidden("A token cannot have the model go on with a reply that was edited. Send the user's message.")
