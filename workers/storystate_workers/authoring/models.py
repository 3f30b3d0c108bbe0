"""What answers `studio.callModel` when there is no server, and so no tenant or quota."""

from storystate import exact_json
from storystate.chat.completion import Completion, Json
from storystate.chat.failures import ModelProblem
from storystate.chat.provider import ProviderClient, open_session
from storystate.chat.settings import ModelSettings
from storystate.contracts.jobs import Caller
from storystate.settings import PREFIX
from storystate_workers.engine.failures import AgentError
from storystate_workers.engine.services import Services


async def ask_model(reply: str | None, services: Services, caller: Caller, request: Json) -> Completion:
    """The author's own reply if there is one, or else the answer of the provider in the environment."""
    if reply is not None:
        return Completion({"role": "assistant", "content": reply})
    settings, completion = ModelSettings.load(), Completion()
    if settings.provider is None or settings.model is None:
        raise AgentError(f"There is no model to call. Pass --model-reply, or set {PREFIX}MODEL_URL and {PREFIX}MODEL.")
    async with open_session(settings) as session:
        client = ProviderClient(session, settings.provider, settings.model_retries)
        body = exact_json.encode(request | {"model": settings.model})
        try:
            await client.complete(body, lambda: None, completion.add, retry=True)
        except ModelProblem as problem:
            raise AgentError(problem.detail) from None
    return completion
