import time
from datetime import UTC, datetime

from litestar import delete, post
from litestar.params import FromPath, JSONBody

from storystate.api.access import PLAYER
from storystate.api.request import ApiRequest
from storystate.contracts.tokens import IssuedToken, NewToken
from storystate.errors import Forbidden
from storystate.storage.tenancy import tokens


@post("/v1/tokens", opt=PLAYER, tags=["Keys"])
async def create_token(request: ApiRequest, data: JSONBody[NewToken]) -> IssuedToken:
    """A credential for one user's browser. A player key needs `manage`, and no binding."""
    _check_site(request)
    key = request.auth
    assert key.key_id is not None
    expires = round(min(time.time() + data.expires_in, key.expires), 3)
    characters = None if data.characters is None else frozenset(data.characters)
    grant = tokens.Grant(key.key_id, data.user, expires, characters, data.conversation)
    return IssuedToken(await tokens.mint(request.database, request.caller, grant), datetime.fromtimestamp(expires, UTC))


@delete("/v1/users/{user:str}/tokens", opt=PLAYER, tags=["Keys"])
async def revoke_tokens(request: ApiRequest, user: FromPath[str]) -> None:
    """Ends all of the user's tokens, whichever key made them. A player key needs `manage`, and no binding."""
    _check_site(request)
    await tokens.revoke(request.database, request.namespace, user)
    request.services.forget_access()


def _check_site(request: ApiRequest) -> None:
    if not request.auth.speaks_for_the_site:
        raise Forbidden("Tokens are made and ended by an author key, or by an unbound player key with `manage`.")


ROUTES = [create_token, revoke_tokens]
