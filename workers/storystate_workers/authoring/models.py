"""What answers `studio.callModel` and sub-agents when there is no server, and so no tenant or quota."""

from storystate import exact_json
from storystate.models.completion import Completion, Json
from storystate.models.provider import ProviderClient, open_session
from storystate.models.settings import ModelSettings
from storystate.settings import PREFIX
from storystate_workers.engine.failures import AgentError


async def ask_model(reply: str | None, request: Json) -> Completion:
    """The author's own reply if there is one, or else the answer of the provider in the environment."""
    if reply is not None:
        return Completion({"role": "assistant", "content": reply})
    settings, completion = ModelSettings.load(), Completion()
    model = request.get("model") or settings.model
    if settings.provider is None or model is None:
        raise AgentError(f"There is no model to call. Pass --model-reply, or set {PREFIX}MODEL_URL and {PREFIX}MODEL.")
    async with open_session(settings) as session:
        client = ProviderClient(session, settings.provider, settings.model_retries)
        body = exact_json.encode(request | {"model": model})
        await client.complete(body, lambda: None, completion.add, retry=True)
    return completion
