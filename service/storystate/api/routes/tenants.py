from litestar import Controller, Response, delete, get, patch, post
from litestar.params import FromPath, JSONBody

from storystate.api.access import OPERATOR
from storystate.api.answers import answer
from storystate.api.parameters import PAGE_SIZE, Cursor, IfMatch, Limit, after_of, cursor_of
from storystate.api.problems import STEPWISE
from storystate.api.request import ApiRequest
from storystate.contracts.tenants import IssuedKey, NewTenant, Role, TenantChange, TenantPage, TenantView
from storystate.storage import deletion
from storystate.storage.redis.transaction import Transaction
from storystate.storage.tenancy import api_keys, tenants


class Tenants(Controller):
    path = "/v1/tenants"
    tags = ["Tenants"]
    opt = OPERATOR

    @post()
    async def create_tenant(self, request: ApiRequest, data: JSONBody[NewTenant]) -> IssuedKey:
        """Answers with the tenant's id and its first author key."""
        tenant, transaction = tenants.Tenant(id=data.id, is_weighed=True), Transaction()
        tenants.add(transaction, tenant)
        issued = api_keys.issue(transaction, tenant, Role.AUTHOR)
        await transaction.commit(request.database)
        return IssuedKey(tenant.id, issued.key)

    @get()
    async def list_tenants(self, request: ApiRequest, cursor: Cursor = None, limit: Limit = PAGE_SIZE) -> TenantPage:
        found, end = await tenants.page(request.database, after_of(cursor, str), limit)
        return TenantPage([tenant.view() for tenant in found], cursor_of(end))

    @get("/{tenant_id:str}")
    async def get_tenant(self, request: ApiRequest, tenant_id: FromPath[str]) -> Response[TenantView]:
        tenant = await tenants.get(request.database, tenant_id)
        return answer(tenant.view(), tenant.etag)

    @patch("/{tenant_id:str}")
    async def change_tenant(
        self, request: ApiRequest, tenant_id: FromPath[str], data: JSONBody[TenantChange], if_match: IfMatch = None
    ) -> Response[TenantView]:
        """Set limits, the model provider, the allowed models or moderation. What the body leaves out stays."""
        tenant = await tenants.update(request.database, tenant_id, data, if_match)
        request.services.forget_access()
        return answer(tenant.view(), tenant.etag)

    @delete("/{tenant_id:str}", opt=STEPWISE)
    async def delete_tenant(self, request: ApiRequest, tenant_id: FromPath[str]) -> None:
        """Deletes its keys, characters and conversations too."""
        await deletion.delete_tenant(request.database, await tenants.get(request.database, tenant_id))
        request.services.forget_access()


ROUTES = [Tenants]
