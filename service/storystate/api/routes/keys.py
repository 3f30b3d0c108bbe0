from typing import Annotated

from litestar import Controller, delete, get, post
from litestar.params import FromPath, JSONBody, QueryParameter

from storystate.api.access import ANY_KEY, AUTHOR_OR_OPERATOR
from storystate.api.parameters import PAGE_SIZE, Cursor, Limit, after_of, cursor_of
from storystate.api.request import ApiRequest
from storystate.contracts.tenants import Identity, IssuedKey, KeyPage, NewKey, Role
from storystate.errors import Forbidden, Invalid, NotFound
from storystate.storage.tenancy import api_keys


class Keys(Controller):
    path = "/v1/keys"
    tags = ["Keys"]
    opt = AUTHOR_OR_OPERATOR

    @post()
    async def create_key(self, request: ApiRequest, data: JSONBody[NewKey]) -> IssuedKey:
        """An author makes author and player keys. The operator makes monitor keys, and any tenant's keys."""
        if data.role is Role.TOKEN:
            raise Invalid("A token is no key. POST /v1/tokens makes one.")
        if data.role is Role.OPERATOR or (data.role is Role.MONITOR and request.auth.role is not Role.OPERATOR):
            raise Forbidden(f"An {request.auth.role} key cannot make a key with the role {data.role}.")
        if (data.user or data.conversation) and data.role is not Role.PLAYER:
            raise Invalid("Only a player key can be bound to a `user` or a `conversation`.")
        if data.manage and data.role is not Role.PLAYER:
            raise Invalid("Only a player key takes `manage`.")
        tenant = await request.tenant_named(data.tenant)
        if (tenant is None) != (data.role is Role.MONITOR):
            raise Invalid("Author and player keys need a `tenant`, and a monitor key takes none.")
        return await api_keys.create(
            request.database,
            tenant,
            data.role,
            data.user,
            data.conversation,
            manage=data.manage,
            name=data.name,
            expires_in=data.expires_in,
            by=request.caller if request.auth.tenant else None,
        )

    @get()
    async def list_keys(
        self,
        request: ApiRequest,
        tenant: Annotated[str | None, QueryParameter(description="For the operator. Default: monitor keys.")] = None,
        cursor: Cursor = None,
        limit: Limit = PAGE_SIZE,
    ) -> KeyPage:
        owner = await request.tenant_named(tenant)
        namespace = owner.namespace if owner else None
        found, end = await api_keys.page(request.database, namespace, after_of(cursor, str), limit)
        return KeyPage([key.view() for key in found], cursor_of(end))

    @delete("/{key_id:str}")
    async def revoke_key(self, request: ApiRequest, key_id: FromPath[str]) -> None:
        key, owner = await api_keys.find(request.database, key_id), request.auth.tenant
        if key is None or (owner is not None and key.namespace != owner.namespace):
            raise NotFound.named("key", key_id)
        await api_keys.revoke(request.database, key)
        request.services.forget_access()


@get("/v1/whoami", opt=ANY_KEY, tags=["Keys"])
async def identify_key(request: ApiRequest) -> Identity:
    """The role, tenant and binding of the key that is sent."""
    key = request.auth
    return Identity(key.role, key.tenant.id if key.tenant else None, key.user, key.conversation)


ROUTES = [Keys, identify_key]
