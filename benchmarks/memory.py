"""Fills a tenant in each way that it can, and holds the growth of Redis's memory against what its limits count."""

import secrets
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass

from benchmarks.measuring import Result, service
from benchmarks.prose import MESSAGE
from storystate.storage import keys
from tests.chat.frontend import user
from tests.custom.sources import agent_file
from tests.harness.clients import MEMORY, STATS, Author, Chat, Operator, ok, tool_call, unique
from tests.harness.processes import Deployment, frozen, wait_until
from tests.harness.provider import MODEL, ScriptedProvider
from tests.harness.runs import Run

COUNTS = ("stored_bytes", "overhead_bytes", "kept_bytes", "queued_bytes")
FACTOR = 1.5
# The longest id, in characters of four bytes.
LONG = "🦦" * 190
CRIER = agent_file(
    "lua",
    "test.crier",
    '@tool cry\n@tool-params {"properties": {}}',
    "function on_tool_call(_, _, _, studio) studio.toast(string.rep('x', 2000)) return 'Cried.' end",
)


@dataclass(frozen=True)
class Filling:
    deployment: Deployment
    author: Author
    provider: ScriptedProvider
    scale: float

    def times(self, count: int) -> range:
        return range(max(2, round(count * self.scale)))


# One that returns a context is measured inside it.
Way = Callable[[Filling], AbstractContextManager[None] | None]
WAYS: dict[str, Way] = {}


def way(name: str) -> Callable[[Way], Way]:
    return lambda fill: WAYS.setdefault(name, fill)


def _call(chat: Chat, *calls: object, **options: object) -> None:
    """Calls that fail would fill nothing."""
    answer = chat.calls(*calls, **options)
    assert all(result["ok"] for result in answer["results"]), answer["messages"]


def keyed() -> dict[str, str]:
    return {"Idempotency-Key": unique("key")}


@way("Empty conversations")
def empty_conversations(filling: Filling) -> None:
    character = filling.author.character(STATS)
    for _ in filling.times(300):
        filling.author.conversation(character)


@way("Empty conversations, each with a user, under the longest ids")
def long_ids(filling: Filling) -> None:
    character = filling.author.character(STATS, name=LONG)
    for _ in filling.times(150):
        filling.author.conversation(character, unique(LONG), user=unique(LONG))


@way("Conversations of one turn, each with a user's shared store")
def shared_stores(filling: Filling) -> None:
    character = filling.author.character({"id": MEMORY, "scope": "user"}, STATS)
    for _ in filling.times(150):
        chat = filling.author.conversation(character, user=unique("user"))
        _call(chat.at("first"), tool_call("set_memory", key="a", value="b"), tool_call("set_stat", name="a", value=1))


@way("Turns with a stat change and two messages")
def turns(filling: Filling) -> None:
    chat = filling.author.chat(STATS)
    for number in filling.times(300):
        turn = chat.at(f"turn-{number}")
        turn.call("set_stat", name="gold", value=number)
        turn.say(MESSAGE, {"role": "assistant", "content": MESSAGE})


@way("Turns with a stat change alone")
def bare_turns(filling: Filling) -> None:
    chat = filling.author.chat(STATS)
    for number in filling.times(600):
        chat.at(f"turn-{number}").call("set_stat", name="gold", value=number)


@way("Messages of one letter, and a fork")
def short_messages(filling: Filling) -> None:
    chat = filling.author.chat()
    chat.say(*("x" for _ in filling.times(4000)))
    chat.fork()


@way("Memories of one letter, in forks without a journal")
def small_cells(filling: Filling) -> None:
    _fork_memories(filling, {str(number): "x" for number in filling.times(3000)})


@way("The same under the longest names")
def long_names(filling: Filling) -> None:
    _fork_memories(filling, {f"{LONG}{number}": "x" for number in filling.times(500)})


@way("Memories of a size that Redis rounds up most")
def rounded_up(filling: Filling) -> None:
    _fork_memories(filling, {str(number): "x" * 4100 for number in filling.times(200)})


def _fork_memories(filling: Filling, memories: dict[str, str]) -> None:
    chat = filling.author.chat(MEMORY)
    chat.set_store(MEMORY, {"memories": memories})
    for _ in range(3):
        chat.fork(messages=False)
    ok(chat.delete())


@way("Debug logs")
def debug_logs(filling: Filling) -> None:
    character = filling.author.character({"id": MEMORY, "debug": True})
    for _ in filling.times(20):
        filling.author.conversation(character).calls(*(tool_call("get_memory", key="a") for _ in range(100)))


@way("Toasts")
def toasts(filling: Filling) -> None:
    chat = filling.author.chat("test.crier", files=CRIER)
    for _ in filling.times(30):
        _call(chat, *(tool_call("cry") for _ in range(20)))


@way("Runs that wait")
def waiting_runs(filling: Filling) -> None:
    character = filling.author.character()
    for _ in filling.times(80):
        assert Run(filling.author.conversation(character), "tools.call('user_input', {})").status == "waiting"


@way("Characters, with published versions")
def characters(filling: Filling) -> None:
    for _ in filling.times(80):
        ok(filling.author.post(f"/characters/{filling.author.character(STATS, MEMORY)}/versions", {}))


@way("Files of a few bytes")
def small_files(filling: Filling) -> None:
    for _ in filling.times(10):
        filling.author.character(files={f"notes/{number}.txt": secrets.token_hex(4) for number in range(500)})


@way("API keys, each for a user")
def api_keys(filling: Filling) -> None:
    for _ in filling.times(500):
        filling.author.new_key("player", user=unique("user"), conversation=unique("chat"))


@way("Users with a token and a limit")
def users(filling: Filling) -> None:
    for _ in filling.times(300):
        filling.author.token(name := unique("user"))
        ok(filling.author.patch(f"/users/{name}", {"limits": {"conversations": 5}}))


@way("Usage, and what is learnt of models, under a new name each time")
def usage(filling: Filling) -> None:
    character = filling.author.character()
    for _ in filling.times(150):
        chat = filling.author.conversation(character, user=unique("user"))
        ok(chat.post("/chat/completions", {"model": unique("model"), "messages": [user("Hello.")]}))
        ok(chat.delete())


@way("Chat replies with an Idempotency-Key")
def replies(filling: Filling) -> None:
    chat = filling.author.chat()
    for number in filling.times(150):
        body = {"model": MODEL, "messages": [user(f"{number}?")]}
        ok(chat.post("/chat/completions", body, headers=keyed() | {"StoryState-History": "stored"}))


@way("Small answers kept for an Idempotency-Key")
def small_answers(filling: Filling) -> None:
    chat = filling.author.chat(MEMORY)
    for _ in filling.times(800):
        chat.calls(tool_call("get_memory", key="a"), headers=keyed())


@way("Kept answers to 128 reads of 15 KB")
def large_answers(filling: Filling) -> None:
    chat = _with_long_memory(filling.author)
    for _ in filling.times(8):
        _call(chat, *(tool_call("get_memory", key="long") for _ in range(128)), headers=keyed())


@way("Writes without a key, whose answers are 200 KB")
def unkept_answers(filling: Filling) -> None:
    chat = _with_long_memory(filling.author)
    for number in filling.times(100):
        reads = (tool_call("get_memory", key="long") for _ in range(13))
        _call(chat, tool_call("set_memory", key=str(number), value=MESSAGE * 8), *reads)


def _with_long_memory(author: Author) -> Chat:
    chat = author.chat(MEMORY)
    chat.call("set_memory", key="long", value="x" * 15_000)
    return chat


@way("Jobs that wait")
@contextmanager
def waiting_jobs(filling: Filling) -> Iterator[None]:
    chat, deployment = filling.author.chat(), filling.deployment
    texts = ["x" * (40_000 if number % 2 else 1) for number in filling.times(60)]
    _wait_for_snapshots(deployment)
    with ThreadPoolExecutor(len(texts)) as threads, frozen(deployment):
        for text in texts:
            threads.submit(chat.post, "/messages", {"messages": [user(text)]})
        wait_until(lambda: deployment.redis.zcard(keys.JOBS) == len(texts), "the jobs")
        yield


def run(quick: bool, ways: Iterable[str] = WAYS) -> list[Result]:
    with (
        service(snapshot_seconds=0.5) as (deployment, _),
        ScriptedProvider(lambda _: MESSAGE) as provider,
    ):
        # Redis would take 24 KB for each command at its first use.
        deployment.redis.config_set("latency-tracking", "no")
        return [_measure(deployment, provider, name, 0.2 if quick else 1) for name in ways]


def _measure(deployment: Deployment, provider: ScriptedProvider, name: str, scale: float) -> Result:
    operator = Operator(deployment.url)
    author = operator.tenant(requests_per_second=1_000_000)
    provider.attach(operator, author)
    memory, counted = _memory(deployment), _counted(operator, author)
    with WAYS[name](Filling(deployment, author, provider, scale)) or nullcontext():
        memory = _memory(deployment) - memory
        counted = {count: size - counted[count] for count, size in _counted(operator, author).items()}
    ok(operator.delete(f"/tenants/{author.tenant}"))
    basis = " + ".join(f"{size:,} {count}" for count, size in counted.items() if size)
    return Result(name, memory / sum(counted.values()), at_most=FACTOR, basis=f"{memory:,} bytes / {basis}")


def _counted(operator: Operator, author: Author) -> dict[str, int]:
    tenant = operator.usage_of(author)
    return {count: tenant[count] for count in COUNTS}


def _wait_for_snapshots(deployment: Deployment) -> None:
    wait_until(lambda: not deployment.redis.exists(*keys.UNSAVED_LISTS), "the snapshots")


def _memory(deployment: Deployment) -> int:
    """Once the snapshots have caught up, and without what Redis needs for its connections and scripts."""
    redis = deployment.redis
    _wait_for_snapshots(deployment)
    wait_until(lambda: not redis.info("memory")["lazyfree_pending_objects"], "deleted keys to be freed")
    info = redis.info("memory")
    others = ("mem_clients_normal", "mem_aof_buffer", "used_memory_scripts")
    return int(info["used_memory"] - sum(info[each] for each in others))
