"""Writing facts, to a store of a given size and to the bare handler."""

import itertools
import sys
from collections.abc import Awaitable, Iterator, Mapping
from contextlib import AsyncExitStack, contextmanager
from functools import partial

from benchmarks.measuring import Action, Connection, call_of, medians
from tests.harness.clients import MEMORY, STATS, Author, Chat
from tests.harness.processes import Deployment, Process, free_port, status_of, wait_until

numbers = itertools.count()


@contextmanager
def bare_handler(deployment: Deployment) -> Iterator[str]:
    port = free_port()
    command = [sys.executable, "-m", "benchmarks.bare", deployment.redis_url, str(port)]
    process, url = Process(command, deployment.folder / "bare.log"), f"http://127.0.0.1:{port}"
    try:
        wait_until(lambda: status_of(url), "the bare handler")
        yield url
    finally:
        process.stop()


def sample_facts(count: int) -> dict[str, str]:
    return {f"fact {n}": f"The value of fact number {n}" for n in range(count)}


def with_facts(author: Author, count: int) -> Chat:
    chat = author.chat(MEMORY, STATS)
    chat.set_store(MEMORY, {"memories": sample_facts(count)})
    return chat


def a_write() -> dict[str, object]:
    """Overwrites one of the first 100 facts, so that a store keeps its size."""
    number = next(numbers)
    return call_of("set_memory", key=f"fact {number % 100}", value=f"A new value, number {number}")


def write(connection: Connection, path: str, calls: int = 1, **place: str) -> Awaitable[bytes]:
    return connection.send("POST", path, {"tool_calls": [a_write() for _ in range(calls)], **place})


async def median_writes(chats: Mapping[str, Chat], rounds: int) -> dict[str, float]:
    """For chats on deployments of their own. A process that has just been woken is slower, so calls come in streaks."""
    async with AsyncExitStack() as stack:
        actions: dict[str, Action] = {}
        for name, chat in chats.items():
            connection = await stack.enter_async_context(Connection(chat.url, chat.key))
            actions[name] = partial(write, connection, f"{chat.prefix}/tool-calls")
        return await medians(actions, rounds, streak=10)


def new_name() -> str:
    return f"new fact {next(numbers)}"


def add_fact(connection: Connection, chat: Chat) -> Awaitable[bytes]:
    return connection.call(chat, "set_memory", key=new_name(), value="A new value")
