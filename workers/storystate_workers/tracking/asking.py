"""Asking the model what an exchange has changed."""

from collections.abc import Sequence

from msgspec.structs import replace

from storystate import exact_json
from storystate.contracts.messages import Message
from storystate.models.client import ChargedModels
from storystate.models.completion import Completion, Json, without
from storystate.models.failures import Refusal
from storystate.storage.state.conversation import Conversation
from storystate.storage.state.messages import Messages
from storystate.storage.state.passes import Pass
from storystate_workers.engine.budget import without_middles
from storystate_workers.engine.failures import AgentError
from storystate_workers.engine.model import models_of
from storystate_workers.engine.preload import preload
from storystate_workers.engine.scene import Scene
from storystate_workers.engine.services import Services
from storystate_workers.tracking.applying import Unusable
from storystate_workers.tracking.prompt import Exchange, request_for
from storystate_workers.work import character_of

MOST_CHARACTERS = 48_000
LEAST_CHARACTERS = 1_000
# Fewer than most text has, so that an estimate errs on the safe side.
BYTES_PER_TOKEN = 3.5
ANSWER_TOKENS = 300


async def ask(services: Services, conversation: Conversation, pending: Pass) -> str:
    """The model's answer. The conversation is at the pass's turn, and is only read."""
    character = await character_of(services, conversation)
    scene = await Scene.open(services, conversation, character)
    models = await models_of(services, conversation)
    model = models.choose(pending.model)
    traits = await models.traits(model)
    traits.window = min(filter(None, (pending.window, traits.window)), default=None)
    messages = await Messages(conversation).get_many(pending.messages)
    messages[-1:] = [replace(last, content=last.content[pending.tracked :]) for last in messages[-1:]]
    agents = character.tracked_agents
    try:
        tools = [tool for agent in agents for tool in await scene.callable_in_pass(agent)]
    except AgentError as error:
        raise Unusable(error.detail) from None
    if not (messages and tools):
        raise Unusable("The exchange's messages were deleted, or the character has nothing left to track.")

    fixed = len(exact_json.encode(request_for(agents, tools, Exchange("", [], pending.made))["messages"]))
    room = MOST_CHARACTERS if traits.window is None else int((traits.window - ANSWER_TOKENS) * BYTES_PER_TOKEN) - fixed
    while True:
        room = min(MOST_CHARACTERS, max(LEAST_CHARACTERS, room))
        state = (await preload(scene, min(room // 2, conversation.caller.limits.preload_budget), agents)).state
        exchange = Exchange(state, _within(room - len(state), messages), pending.made)
        request = request_for(agents, tools, exchange) | {"model": model}
        if traits.window is not None:
            # Some providers count the longest answer against the window.
            spare = traits.window - int(len(exact_json.encode(request["messages"])) / BYTES_PER_TOKEN)
            request["max_tokens"] = min(request["max_tokens"], max(ANSWER_TOKENS, spare))
        try:
            completion = await _complete(models, request)
            break
        except Refusal as refusal:
            if "too_long" not in refusal.causes or room == LEAST_CHARACTERS:
                raise
            room = (len(state) + sum(len(message.content) for message in exchange.messages)) // 2
    if completion.is_cut_off:
        raise Unusable(f"The model's answer was cut off ({completion.finish_reason}): {completion.text}")
    return completion.text


async def _complete(models: ChargedModels, request: Json) -> Completion:
    await models.check_quota()
    try:
        return await models.complete(request, is_own=True)
    except Refusal as refusal:
        if refusal.provider_status not in (400, 422) or refusal.is_lasting:
            raise
    # The provider may have balked at this one schema, in words of its own. The examples show the format too.
    return await models.complete(without(request, "response_format"), is_own=True)


def _within(characters: int, messages: Sequence[Message]) -> list[Message]:
    texts = without_middles([message.content for message in messages], characters, " […] ")
    return [replace(message, content=text) for message, text in zip(messages, texts, strict=True)]
