from litestar import Response, get

from storystate.api.access import PLAYER
from storystate.api.request import ApiRequest
from storystate.contracts.catalogue import Catalogue, ReadCatalogue


@get("/v1/agents", tags=["Characters"], opt=PLAYER)
async def list_built_in_agents(request: ApiRequest) -> Response[Catalogue]:
    """Every built-in agent, and the sets of them that suit common kinds of character."""
    # Only workers know the agents. The job is about no character in particular.
    return await request.submit_to_character("", ReadCatalogue())


ROUTES = [list_built_in_agents]
