"""Runs on a deployment of their own, whose processes are killed."""

import re
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from storystate.storage.keys import JOBS, OPEN_RUNS
from tests.custom.sources import agent_file
from tests.harness.clients import Chat, Operator, ok
from tests.harness.processes import PATIENCE, STORYSTATE, Deployment, environment, frozen, wait_until
from tests.harness.provider import After, ScriptedProvider
from tests.harness.runs import Run
from tests.harness.stored import bytes_exchanged

pytestmark = pytest.mark.long

GAME = "examples/sunken-vault"
ORACLE = "function on_tool_call(_, _, _, studio) return studio.callModel('Foretell.'):await() end"
IDLE_TOOL = agent_file("lua", "t.a", "@tool go", "function on_tool_call() return '' end")
SLOW = "store.append('f', 'before;') var.omen = tools.call('foretell') store.append('f', 'after;')"
# Everything that differs from one process to the next, unless the sandbox sees to it.
UNRULY = """
local seen, words, objects = {}, {}, {}
for n = 1, 300 do words['word ' .. n], objects[{ n = n }] = true, n % 7 end
local sorted = {}
for word in pairs(words) do sorted[#sorted + 1] = word end
table.sort(sorted, function(a, b) return #a < #b end)
for object in pairs(objects) do seen[#seen + 1] = object.n end
math.randomseed()
local summary = table.concat({
  table.concat(sorted), table.concat(seen, ' '), math.random(1 << 50), os.time(), os.clock(), os.date(),
  collectgarbage('count'), tostring({}), tostring(print), ('%s %p'):format(words, seen), (next(words)),
}, '|')
store.write('first', summary)
tools.call('user_input')
var.is_same = store.read('first') == summary
"""


@pytest.fixture(scope="module")
def fragile(tmp_path_factory):
    with Deployment(tmp_path_factory.mktemp("runs"), run_answer_seconds=0.2) as running:
        yield running


@pytest.fixture
def oracle(fragile):
    """A conversation whose tool `foretell` answers once the event is set."""
    operator, released = Operator(fragile.url), threading.Event()
    author = operator.tenant()
    with ScriptedProvider(lambda _: After(released, "Rain.")) as provider:
        provider.attach(operator, author)
        files = agent_file("lua", "t.oracle", "@tool foretell\n@api studio.model", ORACLE)
        yield author.chat("t.oracle", files=files), released, provider
        released.set()


def kill_everything(deployment):
    processes = [*deployment.apis, *deployment.workers, deployment.redis_server]
    for process in processes:
        process.kill()
    for process in reversed(processes):
        process.start()
    deployment.wait_until_ready()


def is_on_the_agenda(deployment, run):
    return any(run.state["id"].encode() in member for member in deployment.redis.zrange(OPEN_RUNS, 0, -1))


def ended(run):
    wait_until(lambda: run.refresh().status != "running", "the run to end")
    return run


def test_waiting_and_running_runs_survive_every_process_being_killed(fragile, oracle):
    chat, released, provider = oracle
    author = Operator(fragile.url).tenant()
    env = environment(url=fragile.url, key=author.key)

    def command(*arguments, typed=""):
        options = {"capture_output": True, "text": True, "timeout": PATIENCE}
        return subprocess.run(arguments, input=typed, env=env, check=True, **options).stdout

    command(STORYSTATE, "push", GAME)
    story = command(sys.executable, f"{GAME}/play.py", typed="go north\nsearch\ngo south\n")
    number = re.search(r"the number (\d+)", story)[1]
    unruly, slow = Run(author.chat(), UNRULY), Run(chat, SLOW, tools=["foretell"])
    assert slow.status == "running"
    wait_until(lambda: provider.requests, "the model to be asked")

    kill_everything(fragile)
    released.set()

    story = command(sys.executable, f"{GAME}/play.py", typed=f"go east\ndial 1\ndial {number}\n")
    gold = int(re.search(r"carry out (\d+) gold", story)[1])
    game = Chat(fragile.url, author.key, "vault", "sunken-vault")
    assert game.stat("gold") == gold
    assert game.get("/files/run/journal.txt").text.splitlines() == [
        "You light the lamp and climb down.",
        f"Under the altar you read the number {number}.",
        f"The door swings in. You carry out {gold} gold.",
    ]
    assert unruly.answer("").result == {"is_same": True}
    assert ended(slow).result == {"omen": "Rain."}
    assert slow.file("f") == "before;after;"
    assert [event["type"] for event in slow.events()] == ["store", "tool_call", "store"]


def test_a_slow_run_is_answered_as_running_and_a_repeat_gets_that_answer(oracle):
    chat, released, provider = oracle
    request = {"json": {"source": SLOW, "tools": ["foretell"]}, "headers": {"Idempotency-Key": "k"}}
    first = ok(chat.post("/runs", **request))
    assert first["status"] == ok(chat.get(f"/runs/{first['id']}"))["status"] == "running"
    released.set()
    wait_until(lambda: ok(chat.get(f"/runs/{first['id']}"))["status"] == "succeeded")
    assert ok(chat.post("/runs", **request)) == first
    assert len(provider.requests) == 1


def test_a_running_run_that_the_head_leaves_ends_on_its_own_turn(fragile, oracle):
    chat, released, _ = oracle
    # The run pauses before its slow call, and the swipe is then next in the lane.
    with ThreadPoolExecutor() as threads, frozen(fragile):
        starting = threads.submit(Run, chat.at("a", "start"), SLOW, tools=["foretell"])
        wait_until(lambda: fragile.redis.zcard(JOBS) == 1, "the run's job")
        swiping = threads.submit(chat.at("b", "start").say, "a swipe")
        wait_until(lambda: fragile.redis.zcard(JOBS) == 2, "the swipe's job")
    run, _ = starting.result(), swiping.result()
    assert (run.refresh().status, run.file("f"), chat.head()) == ("running", "before;", "b")
    released.set()
    assert ended(run).file("f") == "before;after;"
    assert (chat.head(), chat.all("/files/run", "files")) == ("b", [])


def test_a_running_run_is_cancelled_at_its_next_pause(fragile):
    chat = Operator(fragile.url).tenant().chat("t.a", files=IDLE_TOOL)
    source = "tools.call('go') while true do var.n = (var.n or 0) + 1 tools.call('go') store.append('f', '.') end"
    run = Run(chat, source, tools=["go"])
    assert (run.status, is_on_the_agenda(fragile, run)) == ("running", True)
    cancelled = ok(chat.delete(run.path))
    assert (cancelled["status"], cancelled["error"]) == ("cancelled", None)
    assert cancelled["vars"].get("n", 0) - len(run.file("f") or "") in (0, 1), "both are as at one pause"
    wait_until(lambda: not is_on_the_agenda(fragile, run))
    chat.say("queued behind anything that the run had left to do")
    assert run.refresh().state == cancelled


def test_a_running_run_that_can_never_commit_fails_with_the_cause(fragile):
    author = Operator(fragile.url).tenant(stored_bytes=50_000)
    chat = author.chat("t.a", files=IDLE_TOOL)
    run = Run(chat, "store.write('f', 'kept') tools.call('go') store.write('f', ('x'):rep(60000))", tools=["go"])
    assert "limit stored_bytes" in ended(run).error
    assert run.file("f") == "kept"


def test_a_waiting_run_holds_no_process(fragile):
    def processes():
        return len(psutil.Process(fragile.workers[0].pid).children(recursive=True))

    chat = Operator(fragile.url).tenant().chat()
    Run(chat, "")
    before = processes()
    runs = [Run(chat, "tools.call('user_input')") for _ in range(20)]
    assert {run.status for run in runs} == {"waiting"}
    # The pool's spares may have been on their way at the first count.
    wait_until(lambda: processes() <= before + 2, "the sandboxes to end")


def test_appending_to_a_large_file_costs_what_is_appended(fragile):
    def traffic(source):
        return bytes_exchanged(fragile.redis, lambda: Run(chat, source).result)

    chat = Operator(fragile.url).tenant().chat()
    ok(chat.put("/files/run/log", content="".join(f"entry {n}\n" for n in range(300_000))))
    assert traffic("store.append('log', 'one more')") < 100_000
    assert traffic("assert(store.read('log', 300001) == 'one more')") > 3_000_000
