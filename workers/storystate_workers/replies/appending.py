"""With stored history a request holds only what is new, so there is nothing to align."""

from collections.abc import Sequence

from storystate.contracts.chat import HistoryEnd, News
from storystate.contracts.conversations import GREETING
from storystate.storage.state.messages import Messages
from storystate.storage.state.turns import EMPTY_REPLY, Trail, is_reply


async def news_in(history: HistoryEnd, messages: Messages, speaker: str | None = None) -> News:
    """A request with no message, or with the last reply alone, goes on with that reply, whose text it then replaces.

    One with no message and a speaker asks for a new reply.
    """
    if history.brings_results:
        return News()
    trail = await messages.trail()
    heard = list(range(overlap(history.marks, trail), len(history.marks)))
    goes_on = not heard and (history.is_open or not (history.marks or history.other_size or speaker))
    if goes_on and trail.replies and trail.marks[-1] != EMPTY_REPLY:
        return News(dropped=trail.replies[-1:])
    # The assistant's last words are the beginning of the reply to come.
    return News(heard=[*heard[:-1]] if history.is_open else [*heard])


def overlap(sent: Sequence[str], trail: Trail) -> int:
    """How many of the first marks that were sent are the last that are recorded."""
    if sent and is_reply(sent[0]) and trail.depth == 1 and trail.last.startswith(GREETING):
        # The client's copy of the greeting has its macros expanded in the client's way.
        return 1
    longest = min(len(sent), len(trail.marks))
    return next((count for count in range(longest, 0, -1) if sent[:count] == trail.marks[-count:]), 0)
