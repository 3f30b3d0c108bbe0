"""Asking the tenant's model, for agents."""

from contextlib import AbstractAsyncContextManager
from functools import partial
from itertools import count

from storystate.contracts.jobs import Caller
from storystate.models.client import Models, TenantModels
from storystate.models.completion import Completion, Json
from storystate.models.failures import ModelProblem
from storystate.storage.tenancy import tenants
from storystate_workers.engine.failures import AgentError
from storystate_workers.engine.job_memory import JobMemory, Place
from storystate_workers.engine.services import Services


class Model:
    """The tenant's model, for one call of one agent."""

    def __init__(self, services: Services, caller: Caller, memory: JobMemory, place: Place) -> None:
        self._complete = partial(complete, services, caller)
        self._memory = memory
        self._place = place
        self._requests = count()

    async def ask(self, request: Json) -> Completion:
        """As `complete`. If the job runs again, the call's nth request gets its first answer, whatever it says now."""
        return await self._memory.answer(self._place, next(self._requests), partial(self._complete, request))


def _open_models(services: Services) -> AbstractAsyncContextManager[Models]:
    return Models.open(services.database)


async def models_of(services: Services, caller: Caller) -> TenantModels:
    return TenantModels(await services.shared(_open_models), await tenants.get(services.database, caller.tenant))


async def complete(services: Services, caller: Caller, request: Json) -> Completion:
    """`request` is in OpenAI's format, and may leave out `model`. The tokens count against the tenant's day."""
    try:
        if services.offline_model:
            return await services.offline_model(request)
        models = await models_of(services, caller)
        await models.check_quota()
        return await models.complete(request, text_calls={tool.function.name for tool in request.get("tools", ())})
    except ModelProblem as problem:
        raise AgentError(problem.detail) from None
