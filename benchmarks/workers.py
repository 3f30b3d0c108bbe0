"""What a second worker costs a call. A worker remembers the conversations that it has served."""

from contextlib import AsyncExitStack
from functools import partial

import uvloop

from benchmarks.core import with_facts, write
from benchmarks.measuring import Action, Connection, Result, medians, ratio, service
from storystate.storage import keys
from tests.harness.clients import Chat
from tests.harness.processes import wait_until

# A process that has just been woken is slower, and these deployments each have their own.
STREAK = 10


def run(quick: bool) -> list[Result]:
    with service() as (_, one), service(workers=2) as (deployment, two):
        wait_until(lambda: deployment.redis.zcard(keys.WORKERS) == 2, "the second worker")
        ms = uvloop.run(_calls({"one": with_facts(one, 100), "two": with_facts(two, 100)}, 5 if quick else 150))
    return [ratio("A built-in call with two workers, against one", ms["two"], ms["one"], at_most=1.15)]


async def _calls(chats: dict[str, Chat], rounds: int) -> dict[str, float]:
    async with AsyncExitStack() as stack:
        actions: dict[str, Action] = {}
        for name, chat in chats.items():
            connection = await stack.enter_async_context(Connection(chat.url, chat.key))
            actions[name] = partial(write, connection, f"{chat.prefix}/tool-calls")
        return await medians(actions, rounds, streak=STREAK)
