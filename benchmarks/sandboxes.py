"""A custom agent's call against a built-in's, through HTTP."""

import asyncio
import json
import time
from functools import partial

import psutil

from benchmarks.measuring import Connection, Result, medians, ratio, service, timed
from storystate.settings import cache_dir
from storystate_workers.sandboxes.python.build import ensure_built
from tests.custom.sources import agent_file
from tests.harness.clients import STATS, Author, Chat, Operator
from tests.harness.processes import Deployment

AGENT = "bench.counter"
TAGS = '@tool count\n@tool-params {"properties": {"by": {"type": "integer"}}, "required": ["by"]}'
CODE = {
    "lua": "function on_tool_call(_, args, store) store.count = store.count + args.by return 'Counted.' end",
    "javascript": "export function onToolCall(_, args, store) { store.count += args.by; return 'Counted.' }",
    "typescript": "export function onToolCall(_: string, args: any, store: any) { store.count += args.by }",
    "python": "def on_tool_call(_, args, store, *rest):\n    store['count'] += args['by']\n    return 'Counted.'",
}
# These also use the list that is nearly all of the store.
COUNTING_AN_ITEM = {
    language: code.replace("store.count", f"store.items[{int(language == 'lua')}].count").replace(
        "store['count']", "store['items'][0]['count']"
    )
    for language, code in CODE.items()
}
TARGETS = {"lua": 2, "javascript": 3, "typescript": 3, "python": 4}
# Long enough for the spare that a call used to be replaced.
PACE_SECONDS = 0.03


def run(quick: bool) -> list[Result]:
    ensure_built(cache_dir())
    with service() as (deployment, author):
        built_in = author.chat(STATS)
        built_in.command("stats set count 0")
        small = {language: counting_chat(author, language, 2_000) for language in CODE}
        large = {language: counting_chat(author, language, 200_000) for language in CODE}
        used = {language: counting_chat(author, language, 200_000, COUNTING_AN_ITEM) for language in CODE}
        return [
            *asyncio.run(_paced(built_in, small, "2 KB store", 5 if quick else 60, PACE_SECONDS, TARGETS)),
            *asyncio.run(
                _paced(built_in, large, "200 KB store", 2 if quick else 20, PACE_SECONDS, dict.fromkeys(CODE, 6))
            ),
            *asyncio.run(_paced(built_in, used, "using all of 200 KB", 2 if quick else 7, PACE_SECONDS, {})),
            _idle_memory(deployment, 3 if quick else 25),
            *asyncio.run(_cold(deployment, built_in, small)),
        ]


def counting_chat(author: Author, language: str, store_bytes: int, code: dict[str, str] = CODE) -> Chat:
    item = {"name": "a coil of rope", "count": 12, "worn": False}
    store = {"count": 0, "items": [item] * (store_bytes // len(json.dumps(item, separators=",:")))}
    return author.chat(AGENT, files=agent_file(language, AGENT, TAGS, code[language]) | {f"{AGENT}.agent.json": store})


async def _paced(
    built_in: Chat, chats: dict[str, Chat], store: str, rounds: int, pause: float, targets: dict[str, int]
) -> list[Result]:
    async with Connection(built_in.url, built_in.key) as connection:
        actions = {language: partial(connection.call, chat, "count", by=1) for language, chat in chats.items()}
        actions["built-in"] = partial(connection.call, built_in, "delta_stat", name="count", delta=1)
        ms = await medians(actions, rounds, pause)
    return [
        ratio(f"{name}, {store}, against a built-in call", ms[name], ms["built-in"], at_most=targets.get(name))
        for name in chats
    ]


def _idle_memory(deployment: Deployment, tenants: int) -> Result:
    def megabytes() -> float:
        time.sleep(0.5)
        sandboxes = psutil.Process(deployment.workers[0].pid).children(recursive=True)
        return sum(process.memory_full_info().pss for process in sandboxes) / 1e6

    before = megabytes()
    for _ in range(tenants):
        author = Operator(deployment.url).tenant()
        for language in CODE:
            counting_chat(author, language, 2_000).call("count", by=1)
    after = megabytes()
    basis = f"{after:.0f} MB / {before:.0f} MB"
    return Result(f"idle sandbox memory after {tenants} more tenants", after / before, at_most=1.2, basis=basis)


async def _cold(deployment: Deployment, built_in: Chat, chats: dict[str, Chat]) -> list[Result]:
    results = []
    for language, chat in chats.items():
        deployment.restart_worker()
        async with Connection(chat.url, chat.key) as connection:
            await connection.call(built_in, "get_stats")
            ms = await timed(partial(connection.call, chat, "count", by=1))
        results.append(Result(f"{language}, a new worker's first call", ms, "ms"))
    return results
