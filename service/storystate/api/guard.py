"""The one check that every route passes. A route names its roles in `opt`, or it cannot be called."""

from typing import Any

from storystate.api.request import Call
from storystate.contracts.tenants import Role
from storystate.errors import Forbidden, Invalid, NotFound
from storystate.storage.conversation import Conversation


def _for(*roles: Role) -> dict[str, Any]:
    return {"roles": roles}


PUBLIC = _for()
OPERATOR = _for(Role.OPERATOR)
MONITOR = _for(Role.OPERATOR, Role.MONITOR)
KEY_MAKER = _for(Role.OPERATOR, Role.AUTHOR)
AUTHOR = _for(Role.AUTHOR)
PLAYER = _for(Role.AUTHOR, Role.PLAYER)
ANY_KEY = _for(*Role)


async def guard(request: Any) -> None:
    # Litestar adds the OPTIONS handlers itself, and they only list methods.
    scope = request.scope
    if scope["method"] == "OPTIONS" or not (roles := scope["route_handler"].opt["roles"]):
        return
    services = request.services
    principal = scope["auth"] = await services.key_ring.identify(request.header(b"authorization"))
    # Deleting always works, past any limit.
    if (tenant := principal.tenant) and scope["method"] != "DELETE":
        await services.rate_limiter.admit(tenant.namespace, tenant.limits.requests_per_second)
    if principal.role not in roles:
        raise Forbidden(f"This needs a key with the role {' or '.join(roles)}, and yours is {principal.role}.")
    if b"%2" in scope["raw_path"]:
        _check_slashes(scope["raw_path"], scope["path_template"])
    if principal.is_bound and (conversation_id := request.path_params.get("conversation_id")) is not None:
        await check_binding(request, conversation_id)


def _check_slashes(raw_path: bytes, template: str) -> None:
    """Routing sees the decoded path, where the id `a%2Fhead` would name the head of the conversation `a`."""
    before_file_path = raw_path.split(b"/")[: template.removesuffix("/{path}").count("/") + 1]
    if any(b"%2f" in segment.lower() for segment in before_file_path):
        raise Invalid("An id in the URL has a slash (%2F), which no id may have. Check the id.")


async def check_binding(request: Call, conversation_id: str) -> None:
    """To a bound key, the conversations outside its binding do not exist."""
    principal = request.auth
    if principal.conversation not in (None, conversation_id):
        raise NotFound.named("conversation", conversation_id)
    if principal.user is not None:
        conversation = await Conversation.find(request.database, principal.caller, conversation_id)
        if conversation is not None and conversation.record.user != principal.user:
            raise NotFound.named("conversation", conversation_id)
