import pytest

from storystate.contracts.usage import Payer
from storystate.storage.keys import Namespace
from storystate.storage.tenancy.allowances import tokens_used_today
from storystate_workers.engine.failures import AgentError
from storystate_workers.engine.model import ask_model
from tests.harness.clients import tool_call
from tests.harness.inside import as_worker
from tests.harness.provider import MODEL, Refuse, calling


def ask(deployment, author, **options):
    """The completion, and the tenant's tokens for the day."""

    async def work(services, caller):
        request = {"messages": [{"role": "user", "content": "Hello."}], **options}
        completion = await ask_model(services, caller, Payer("ann", "wren"), request)
        return completion, await tokens_used_today(services.database, Namespace(caller.namespace))

    return as_worker(deployment, author, work)


@pytest.mark.parametrize("stream", [{}, {"stream": True, "stream_options": {"include_usage": True}}])
def test_an_agent_gets_the_default_model_and_is_counted(deployment, author, provider, stream):
    calls = [tool_call("roll_dice", query="d20"), tool_call("roll_dice", query="2d6")]
    provider.script(Refuse(429, headers={"Retry-After": "0"}), calling(*calls, text="Let us see."))
    completion, used = ask(deployment, author, **stream)
    assert (completion.text, completion.tool_calls, used) == ("Let us see.", calls, 110)
    assert provider.requests[-1]["model"] == MODEL


def test_a_failure_reaches_the_agent_in_words(deployment, author, provider):
    provider.script(Refuse(400, {"error": "The prompt is too long."}))
    with pytest.raises(AgentError, match="answered 400: The prompt is too long"):
        ask(deployment, author)
