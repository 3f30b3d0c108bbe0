"""Asking the tenant's model, for agents."""

from contextlib import AbstractAsyncContextManager

from storystate.chat.completion import Completion, Json
from storystate.chat.failures import ModelProblem
from storystate.chat.models import Models, TenantModels
from storystate.contracts.jobs import Caller
from storystate.storage import tenants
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
