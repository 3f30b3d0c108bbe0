"""Asking the tenant's model, for agents."""

from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager
from weakref import WeakKeyDictionary

from storystate.chat.completion import Completion, Json
from storystate.chat.failures import ModelProblem
from storystate.chat.models import Models, TenantModels
from storystate.contracts.jobs import Caller
from storystate.storage import tenants
from storystate_workers.engine.failures import AgentError
from storystate_workers.engine.services import Services

AskModel = Callable[[Json], Awaitable[Completion]]

_without_tenants: WeakKeyDictionary[Services, AskModel] = WeakKeyDictionary()


def answer_with(services: Services, ask: AskModel) -> None:
    """For `storystate agent`, which has no Redis to look a tenant's model up in."""
    _without_tenants[services] = ask


def _open_models(services: Services) -> AbstractAsyncContextManager[Models]:
    return Models.open(services.database)


async def complete(services: Services, caller: Caller, request: Json) -> Completion:
    """`request` is in OpenAI's format, and may leave out `model`. The tokens count against the tenant's day."""
    try:
        if ask := _without_tenants.get(services):
            return await ask(request)
        models = TenantModels(await services.shared(_open_models), await tenants.get(services.database, caller.tenant))
        await models.check_quota()
        return await models.complete(request)
    except ModelProblem as problem:
        raise AgentError(problem.detail) from None
