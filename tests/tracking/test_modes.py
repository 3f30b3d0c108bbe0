"""Whether a reply keeps its state with tools or with a pass."""

import openai
import pytest

from tests.chat.frontend import ask, hero
from tests.harness.clients import problem
from tests.harness.provider import Refuse
from tests.tracking.passes import AFTER, damage, ended, findings

NO_TOOLS = [
    Refuse(400, {"error": {"message": "tools is not supported in this model."}}),
    Refuse(400, {"error": "Invalid request", "issues": [{"message": "tools is not supported by this model"}]}),
    Refuse(404, {"error": {"message": "No endpoints found that support tool use."}}),
    Refuse(400, {"error": {"message": "deepseek-reasoner does not support Function Calling"}}),
    Refuse(400, {"message": '"auto" tool choice requires --enable-auto-tool-choice and --tool-call-parser to be set'}),
    Refuse(400, [{"error": {"message": "Function calling is not enabled for models/gemma"}}]),
    Refuse(500, {"error": {"message": "tools param requires --jinja flag"}}),
    Refuse(400, {"error": {"message": "library/gemma does not support tools"}}),
]


def without_tools(refusal):
    return lambda request: (
        refusal if "tools" in request else findings(damage(5)) if "response_format" in request else "Ouch."
    )


@pytest.mark.parametrize("refusal", NO_TOOLS)
def test_auto_learns_from_one_refusal_that_a_model_has_no_tools(author, provider, refusal):
    provider.fallback = without_tools(refusal)
    for stream in (True, False):
        answer = ask(chat := hero(author), "Fight.", stream=stream)
        assert (answer.text, ended(chat, answer.turn), chat.stat("HP")) == ("Ouch.", "done", 45)
    assert sum("tools" in request for request in provider.requests) == 1


@pytest.mark.parametrize("has_tools", [False, True])
@pytest.mark.parametrize("kind", ["OpenRouter", "Venice", "Mistral", "llama.cpp"])
def test_auto_reads_in_the_list_of_models_whether_one_has_tools(author, provider, kind, has_tools):
    provider.listing = {
        "OpenRouter": {"supported_parameters": ["seed", "tools" if has_tools else "stop"]},
        "Venice": {"model_spec": {"capabilities": {"supportsFunctionCalling": has_tools}}},
        "Mistral": {"capabilities": {"function_calling": has_tools}},
        "llama.cpp": {"owned_by": "llamacpp"},
    }[kind]
    provider.props = {"chat_template_caps": {"supports_tools": has_tools}}
    provider.script("Ouch.", findings())
    chat = hero(author)
    assert ended(chat, ask(chat, "Fight.").turn) == (None if has_tools else "done")
    assert ("tools" in provider.requests[0]) is has_tools


def test_the_header_wins_over_the_character_and_that_over_the_provider(operator, author, provider):
    provider.attach(operator, author, tracking="after").fallback = without_tools("Ouch.")
    tools, after = {"StoryState-Tracking": "tools"}, {"StoryState-Tracking": "after"}
    cases = [
        (None, None, "done"),
        ({"tracking": "tools"}, None, None),
        (AFTER, tools, None),
        ({"tracking": "tools"}, after, "done"),
    ]
    for options, headers, tracked in cases:
        chat = hero(author, options=options)
        assert ended(chat, ask(chat, "Fight.", headers=headers).turn) == tracked
    with pytest.raises(openai.UnprocessableEntityError, match="auto, tools, after, both"):
        ask(chat, "Fight.", headers={"StoryState-Tracking": "later"})
    assert '"after"' in problem(author.put("/characters/x", {"config": {"chat": {"tracking": "later"}}}), 422)
    assert "after" in problem(
        operator.patch(f"/tenants/{author.tenant}", {"provider": {"url": provider.url, "tracking": "later"}}), 422
    )


def test_the_mode_tools_passes_a_refusal_on_with_the_remedy(author, provider):
    provider.script(NO_TOOLS[0])
    with pytest.raises(openai.BadRequestError, match="`auto` or `after`"):
        ask(hero(author, options={"tracking": "tools"}), "Fight.")
