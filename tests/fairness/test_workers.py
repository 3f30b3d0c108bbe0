import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.custom.sources import agent_file
from tests.harness.clients import MEMORY, Operator, ok
from tests.harness.processes import Deployment, wait_until
from tests.harness.provider import After, ScriptedProvider

ASKER = agent_file(
    "lua",
    "test.asker",
    "@api studio.model\n@tool ask",
    "function on_tool_call(_, _, _, studio) return studio.callModel('Answer.', {{role = 'user', content = '?'}}) end",
)


def wait_for_jobs(operator, count):
    wait_until(lambda: ok(operator.get("/ops/summary", limit=1))["queue"]["jobs"] == count, f"{count} jobs")


@pytest.mark.long
def test_three_tenants_whose_slow_jobs_would_fill_a_worker_leave_room_for_a_fourth(tmp_path):
    answer = threading.Event()
    with (
        Deployment(tmp_path, worker_jobs=12) as deployment,
        ScriptedProvider(lambda _: After(answer, "Yes.")) as provider,
        ThreadPoolExecutor(36) as threads,
    ):
        operator, calls = Operator(deployment.url), []
        neighbour = operator.tenant().chat(MEMORY)
        try:
            for hog in [operator.tenant(concurrent_sandboxes=12) for _ in range(3)]:
                provider.attach(operator, hog)
                character = hog.character("test.asker", files=ASKER)
                calls += [threads.submit(chat.call, "ask") for chat in [hog.conversation(character) for _ in range(12)]]
                wait_for_jobs(operator, len(calls))
            wait_until(lambda: len(provider.requests) >= 11)
            neighbour.call("set_memory", key="served", value="before any of theirs ended")
            assert len(provider.requests) == 11
            assert not any(call.done() for call in calls)
        finally:
            answer.set()
        assert [call.result() for call in calls] == ["Yes."] * 36
