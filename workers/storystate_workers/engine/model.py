"""Asking the tenant's model, for agents."""

from contextlib import AbstractAsyncContextManager

from storystate.contracts.jobs import Caller
from storystate.models.client import Models, TenantModels
from storystate.models.completion import Completion, Json
from storystate.models.failures import ModelProblem
from storystate.storage.tenancy import tenants
from storystate_workers.engine.failures import AgentError
from storystate_workers.engine.services import Services


def _open_models(services: Services) -> AbstractAsyncContextManager[Models]:
    return Models.open(services.database)


async def complete(services: Services, caller: Caller, request: Json) -> Completion:
    """`request` is in OpenAI's format, and may leave out `model`. The tokens count against the tenant's day."""
    try:
        if services.offline_model:
            return await services.offline_model(request)
        models = TenantModels(await services.shared(_open_models), await tenants.get(services.database, caller.tenant))
        await models.check_quota()
        return await models.complete(request)
    except ModelProblem as problem:
        raise AgentError(problem.detail) from None
