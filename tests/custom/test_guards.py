"""Agents that try to get out, or to use too much. Each target is one that the test has made."""

import json
import select
import socket
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from tests.custom.sources import PROBE, agent_file, probe_file
from tests.harness.clients import Operator
from tests.harness.processes import Deployment, has_ended, wait_until

SECRET = "canary-7f3a"
SPARES = 2


@pytest.fixture(scope="module")
def deployment(tmp_path_factory):
    with Deployment(tmp_path_factory.mktemp("guards"), CANARY=SECRET) as running:
        yield running


@pytest.fixture(scope="module")
def operator(deployment):
    return Operator(deployment.url)


def engines(deployment):
    return psutil.Process(deployment.workers[0].pid).children()


def is_idle(deployment):
    return all(len(parent.children()) <= SPARES for parent in engines(deployment))


def test_an_engine_is_loaded_only_when_an_agent_needs_it(tmp_path):
    with Deployment(tmp_path) as deployment:
        author = Operator(deployment.url).tenant()
        author.chat("studio.memory-store").call("set_memory", key="a", value="b")
        assert engines(deployment) == []
        author.chat(PROBE, files=probe_file("lua")).call("probe", action="nothing")
        modules = {word for parent in engines(deployment) for word in parent.cmdline() if word.endswith(".engine")}
        assert {module.split(".")[-2] for module in modules} == {"lua", "patterns"}

        sandboxes = psutil.Process(deployment.workers[0].pid).children(recursive=True)
        deployment.workers[0].kill()
        wait_until(lambda: all(map(has_ended, sandboxes)), "the sandboxes to die with their worker")


def test_an_agent_reaches_no_file_variable_or_listener(author, deployment, language, tmp_path):
    canary = tmp_path / "canary.txt"
    canary.write_text(SECRET)
    chat = author.chat(PROBE, files=probe_file(language))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
        found = chat.call("probe", action="reach", path=str(canary), variable="CANARY", port=port)
        assert select.select([listener], [], [], 0)[0] == []
    assert set(json.loads(found)) == {"nothing"}
    assert "CANARY" in psutil.Process(deployment.workers[0].pid).environ()
    assert all("CANARY" not in parent.environ() for parent in engines(deployment))


def test_equal_names_share_nothing_between_tenants_or_agents(operator, language):
    instances = [{"id": f"test.{name}", "implementation": PROBE} for name in ("one", "two")]
    chats = []
    for files in ({".secret": SECRET}, {}):
        author = operator.tenant()
        author.character(*instances, files=probe_file(language) | files, name="same")
        chats.append(author.conversation("same", "same"))
    owner, stranger = chats
    owner.call("one", action="put", key="secret", value=SECRET)
    assert owner.call("one", action="read", path=".secret") == SECRET

    assert "has no file" in stranger.call("one", action="read", path=".secret")
    for chat, name in ((owner, "two"), (stranger, "one")):
        chat.call(name, action="put", key="mine", value=1)
        assert chat.store(f"test.{name}") == {"mine": 1}


def test_excess_ends_as_a_tool_error_that_changes_nothing(operator, deployment, language):
    # Each limit is met with the others out of reach, so that a slow machine cannot change which comes first.
    roomy = operator.tenant(cpu_seconds=30, memory_bytes=16 << 20, custom_store_bytes=10_000)
    chat = roomy.chat(PROBE, files=probe_file(language))
    chat.set_store(PROBE, {"gold": 5})
    for action, size, cause in [
        ("grow", 0, "16 MiB of memory"),
        ("recurse", 0, "16 MiB of memory" if language == "lua" else "aximum"),
        ("huge", 300_000, "longer than 256,000 characters"),
        ("hoard", 20_000, "limit custom_store_bytes"),
        ("flood", 0, "10,000 host calls"),
        ("pester", 0, "studio.toast more than 50 times"),
    ]:
        assert cause in chat.refusal("probe", action=action, size=size, dirty=True)
    operator.limit(roomy, cpu_seconds=0.2)
    assert "0.2 s of CPU time" in chat.refusal("probe", action="spin", dirty=True)

    assert chat.store(PROBE) == {"gold": 5}
    assert chat.call("probe", action="echo", value="alive") == "alive"
    wait_until(lambda: is_idle(deployment), "the sandboxes to end")


@pytest.mark.parametrize(
    ("language", "code"),
    [
        ("lua", "function on_tool_call() return ('a'):rep(60):find(('a*'):rep(30) .. 'b') end"),
        ("lua", "function on_tool_call() while true do pcall(coroutine.wrap(function() end)) end end"),
        ("javascript", "export const onToolCall = () => /(a+)+$/.test('a'.repeat(60) + '!')"),
        ("javascript", "export async function onToolCall() { for (;;) await null }"),
    ],
)
def test_the_cpu_limit_holds_where_an_interpreter_cannot_be_interrupted(operator, language, code):
    chat = operator.tenant(cpu_seconds=0.2).chat("t.a", files=agent_file(language, "t.a", "@tool go", code))
    assert "CPU time" in chat.refusal("go")


def test_a_catastrophic_pattern_in_a_schema_is_a_tool_error(operator):
    tags = '@tool go\n@tool-params {"properties": {"word": {"pattern": "(a+)+$"}}}'
    files = agent_file("lua", "t.a", tags, "function on_tool_call() end")
    chat = operator.tenant(cpu_seconds=0.2).chat("t.a", files=files)
    assert "CPU time" in chat.refusal("go", word="a" * 60 + "!")


def test_forged_host_calls_get_no_further_than_honest_ones(author):
    code = """import wit_world
def on_tool_call(*_):
    forged = [("callModel", '["Hi"]'), ("context.readFile", "[" * 9999), ("files.__init__", "[]"), ("shell", "")]
    return [wit_world.host(name, arguments) for name, arguments in forged]"""
    chat = author.chat("t.a", files=agent_file("python", "t.a", "@tool go", code))
    assert [list(json.loads(reply)) for reply in json.loads(chat.call("go"))] == [["error"]] * 4


def test_a_vast_result_is_refused_before_it_is_read(operator):
    chat = operator.tenant(cpu_seconds=30, memory_bytes=1 << 30).chat(PROBE, files=probe_file("javascript"))
    assert "more than 32 MiB at once" in chat.refusal("probe", action="huge", size=33 << 20)


def test_sleeping_ends_at_the_deadline(operator):
    author = operator.tenant()
    code = "import time\ndef on_tool_call(*_):\n    time.sleep(1e12)"
    chat = author.chat("t.a", files=agent_file("python", "t.a", "@tool go", code))
    operator.limit(author, call_seconds=0.3)
    assert "longer than 0.3 s" in chat.refusal("go")


def test_a_tenant_spinning_in_all_its_slots_does_not_starve_another(operator, deployment):
    hog = operator.tenant(cpu_seconds=50, concurrent_sandboxes=3)
    character = hog.character(PROBE, files=probe_file("lua"))
    neighbour = operator.tenant().chat(PROBE, files=probe_file("lua"))
    (parent,) = (each for each in engines(deployment) if any(".lua." in word for word in each.cmdline()))

    def spinners():
        return [child for child in parent.children() if cpu_time(child) > 0.05]

    with ThreadPoolExecutor() as threads:
        calls = [threads.submit(hog.conversation(character).refusal, "probe", action="spin") for _ in range(4)]
        wait_until(lambda: len(spinners()) == 3, "the tenant to take all that it may")
        assert neighbour.call("probe", action="echo", value="served") == "served"
        assert not any(call.done() for call in calls)
        for child in spinners():
            child.kill()
        wait_until(lambda: sum(call.done() for call in calls) == 3, "the killed calls to end")
        wait_until(spinners, "the waiting call to get its turn")[0].kill()
    assert all("crashed" in call.result() for call in calls)


def cpu_time(process):
    try:
        return sum(process.cpu_times()[:2])
    except psutil.NoSuchProcess:
        return 0
