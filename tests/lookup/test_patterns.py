from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.harness.clients import MEMORY

BAIT = "a" * 60 + "!"
AGENTS = [
    "studio.history-search",
    {"id": "a.rows", "implementation": "studio.agent-db", "contextFile": ".data"},
    {"id": "a.text", "implementation": "studio.context-access", "contextFile": ".data"},
]


@pytest.mark.parametrize(
    ("tool", "arguments"),
    [
        ("search_history", {"query": "(a+)+$", "isRegex": True}),
        ("text", {"query": "(a+)+$", "isRegex": True}),
        ("rows", {"jmesPath": "to_string(@" + " | [@, @]" * 40 + ")"}),
    ],
)
def test_a_runaway_pattern_ends_as_a_tool_error_while_others_carry_on(operator, tool, arguments):
    author = operator.tenant(cpu_seconds=0.5)
    chat, other = author.chat(*AGENTS, files={".data": [{"name": BAIT}]}), author.chat(MEMORY)
    chat.say(BAIT)
    with ThreadPoolExecutor() as threads:
        runaway = threads.submit(chat.refusal, tool, **arguments)
        other.call("set_memory", key="served", value="yes")
        assert "was stopped" in runaway.result()
    assert other.memories() == {"served": "yes"}
    assert BAIT in chat.call("text", query="a+!", isRegex=True)
