import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from tests.custom.sources import agent_file
from tests.harness.clients import MEMORY, Operator, ok
from tests.harness.processes import Deployment, wait_until
from tests.harness.provider import After, ScriptedProvider

pytestmark = pytest.mark.long

ASKER = agent_file(
    "lua",
    "test.asker",
    "@api studio.model\n@tool ask",
    "function on_tool_call(_, _, _, studio) return studio.callModel('Answer.', {{role = 'user', content = '?'}}) end",
)


def wait_for_jobs(operator, count):
    wait_until(lambda: ok(operator.get("/ops/summary", limit=1))["queue"]["jobs"] == count, f"{count} jobs")


@pytest.fixture(scope="module")
def small(tmp_path_factory, own_redis):
    with Deployment(tmp_path_factory.mktemp("small"), worker_jobs=12, **own_redis) as running:
        yield running


@pytest.fixture(scope="module")
def own_redis():
    return {}


@contextmanager
def asking(operator, hogs, each):
    """Yields the provider, once it is all that each tenant's jobs wait for. It answers afterwards."""
    answer, calls = threading.Event(), []
    with ScriptedProvider(lambda _: After(answer, "Yes.")) as provider, ThreadPoolExecutor(len(hogs) * each) as threads:
        try:
            for hog in hogs:
                provider.attach(operator, hog)
                character = hog.character("test.asker", files=ASKER)
                chats = [hog.conversation(character) for _ in range(each)]
                calls += [threads.submit(chat.call, "ask") for chat in chats]
                wait_for_jobs(operator, len(calls))
            yield provider
            assert not any(call.done() for call in calls)
        finally:
            answer.set()
        assert [call.result() for call in calls] == ["Yes."] * len(calls)


def test_three_tenants_whose_slow_jobs_would_fill_a_worker_leave_room_for_a_fourth(small):
    operator = Operator(small.url)
    neighbour = operator.tenant().chat(MEMORY)
    with asking(operator, [operator.tenant(concurrent_sandboxes=12) for _ in range(3)], each=12) as provider:
        wait_until(lambda: len(provider.requests) >= 11)
        neighbour.call("set_memory", key="served", value="before any of theirs ended")
        assert len(provider.requests) == 11


def test_a_long_queue_runs_only_its_tenants_limit_and_holds_up_no_conversation_of_another(small):
    operator = Operator(small.url)
    neighbour = operator.tenant()
    character = neighbour.character(MEMORY)
    with asking(operator, [operator.tenant(concurrent_jobs=3)], each=48) as provider:
        wait_until(lambda: len(provider.requests) >= 3)
        for chat in [neighbour.conversation(character) for _ in range(12)]:
            chat.call("set_memory", key="served", value="before any of theirs ended")
            ok(chat.delete())
        assert len(provider.requests) == 3
