from typing import Annotated

from litestar import Response, get
from litestar.params import FromPath, QueryParameter

from storystate.api.access import PLAYER
from storystate.api.parameters import CONVERSATION, TurnQuery
from storystate.api.request import ApiRequest
from storystate.contracts.search import MAX_QUERY_LENGTH, SearchHistory, SearchResults


@get(CONVERSATION + "/search", opt=PLAYER, tags=["Messages"])
async def search_messages(
    request: ApiRequest,
    conversation_id: FromPath[str],
    q: Annotated[
        str, QueryParameter(min_length=1, max_length=MAX_QUERY_LENGTH, description="Words, a phrase or a question.")
    ],
    regex: Annotated[bool, QueryParameter(description="Whether `q` is a JavaScript regular expression.")] = False,
    limit: Annotated[int, QueryParameter(ge=1, le=1000, description="The most hits.")] = 10,
    turn: TurnQuery = None,
) -> Response[SearchResults]:
    """Search one branch's messages, whether or not the character has history search. Exact phrases come first."""
    return await request.submit(conversation_id, SearchHistory(q, regex, limit, turn))


ROUTES = [search_messages]
