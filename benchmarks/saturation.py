"""Custom agents' calls a second when the processor is full, against the released commit's."""

import asyncio
import time
from collections import Counter

import psutil
import uvloop

from benchmarks.measuring import Connection, Result, released_service, service
from benchmarks.sandboxes import CODE, counting_chat
from storystate.settings import cache_dir
from storystate_workers.sandboxes.python.build import ensure_built
from tests.harness.clients import Author, Chat
from tests.harness.processes import Deployment
from tests.released.release import COMMIT

CALLERS = 8
# The two take turns, so that a slow moment hits both alike.
BURST_SECONDS = 1


def run(quick: bool) -> list[Result]:
    ensure_built(cache_dir())
    with service() as now, released_service() as then:
        return [_compare(language, {"now": now, "then": then}, 1 if quick else 5) for language in CODE]


def _compare(language: str, services: dict[str, tuple[Deployment, Author]], bursts: int) -> Result:
    chats = {name: _callers(author, language) for name, (_, author) in services.items()}
    calls, seconds = Counter[str](), dict.fromkeys(services, 0.0)
    cpu_before = {name: _cpu_seconds(deployment) for name, (deployment, _) in services.items()}
    for name in [*services] * bursts:
        started = time.perf_counter()
        calls[name] += uvloop.run(_burst(chats[name], started + BURST_SECONDS))
        seconds[name] += time.perf_counter() - started
    now, then = (calls[name] / seconds[name] for name in services)
    cpu_now, cpu_then = ((_cpu_seconds(each) - cpu_before[name]) / calls[name] for name, (each, _) in services.items())
    basis = f"{now:.0f} / {then:.0f} a second, at {1000 * cpu_now:.1f} / {1000 * cpu_then:.1f} ms of CPU each"
    return Result(f"{language}, {CALLERS} callers, against {COMMIT[:7]}", now / then, at_least=1.5, basis=basis)


def _callers(author: Author, language: str) -> list[Chat]:
    character = counting_chat(author, language, 2_000).character
    chats = [author.conversation(character) for _ in range(CALLERS)]
    for chat in chats:
        chat.call("count", by=1)
    return chats


async def _burst(chats: list[Chat], until: float) -> int:
    async def keep_calling(chat: Chat) -> int:
        calls = 0
        async with Connection(chat.url, chat.key) as connection:
            while time.perf_counter() < until:
                await connection.call(chat, "count", by=1)
                calls += 1
        return calls

    return sum(await asyncio.gather(*map(keep_calling, chats)))


def _cpu_seconds(deployment: Deployment) -> float:
    """A sandbox's time is added to its parent's when it ends."""
    processes = [psutil.Process(each.pid) for each in (*deployment.apis, *deployment.workers, deployment.redis_server)]
    parents = psutil.Process(deployment.workers[0].pid).children()
    return sum(sum(process.cpu_times()[:4]) for process in (*processes, *parents))
