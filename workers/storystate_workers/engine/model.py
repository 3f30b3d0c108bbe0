"""Asking the tenant's model, for agents."""

from contextlib import AbstractAsyncContextManager
from functools import partial
from itertools import count

from storystate.contracts.jobs import Caller
from storystate.contracts.usage import Payer
from storystate.models.client import ChargedModels, Models, TenantModels
from storystate.models.completion import Completion, Json
from storystate.models.failures import ModelProblem
from storystate.models.metering import Meter
from storystate.storage.state.conversation import Conversation
from storystate.storage.tenancy import tenants
from storystate_workers.engine.failures import AgentError
from storystate_workers.engine.job_memory import CallId, JobMemory
from storystate_workers.engine.services import Services


class Model:
    """The tenant's model, for one call of one agent."""

    def __init__(self, services: Services, caller: Caller, payer: Payer, memory: JobMemory, call_id: CallId) -> None:
        self._complete = partial(ask_model, services, caller, payer, spent=memory.spent)
        self._memory = memory
        self._call_id = call_id
        self._requests = count()

    async def ask(self, request: Json) -> Completion:
        """As `ask_model`. If the job runs again, the call's nth request gets its first answer, whatever it says now."""
        return await self._memory.answer(self._call_id, next(self._requests), partial(self._complete, request))


def _open_models(services: Services) -> AbstractAsyncContextManager[Models]:
    return Models.open(services.database)


async def models_of(services: Services, conversation: Conversation) -> ChargedModels:
    """What they are asked is charged to the conversation's user and character."""
    return await _charging(services, conversation.caller, conversation.record.payer, None)


async def ask_model(
    services: Services, caller: Caller, payer: Payer, request: Json, spent: Json | None = None
) -> Completion:
    """`request` is in OpenAI's format, and may leave out `model`. A conversation's record has its `payer`."""
    try:
        if services.offline_model:
            return await services.offline_model(request)
        models = await _charging(services, caller, payer, spent)
        await models.check_quota()
        return await models.complete(request, text_calls={tool.function.name for tool in request.get("tools", ())})
    except ModelProblem as problem:
        raise AgentError(problem.detail) from None


async def _charging(services: Services, caller: Caller, payer: Payer, spent: Json | None) -> ChargedModels:
    models = TenantModels(await services.shared(_open_models), await tenants.get(services.database, caller.tenant))
    return models.charging(Meter(services.database, caller, payer, spent))
