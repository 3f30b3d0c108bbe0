from litestar import Response, get
from litestar.params import FromPath

from storystate.api.access import END_USER
from storystate.api.parameters import CONVERSATION, TurnQuery
from storystate.api.request import ApiRequest
from storystate.contracts.public_state import PublicState, ReadPublicState


@get(CONVERSATION + "/state", opt=END_USER, tags=["Stores"])
async def get_public_state(
    request: ApiRequest, conversation_id: FromPath[str], turn: TurnQuery = None
) -> Response[PublicState]:
    """The stores of the agents whose entries have `"public": true`."""
    return await request.submit(conversation_id, ReadPublicState(turn))


ROUTES = [get_public_state]
