"""Writing one fact, beside two other stores that give models a memory."""

import asyncio
import itertools
import json
import os
import statistics
import subprocess
import tempfile
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path
from typing import Any

import uvloop
from langgraph.store.base import PutOp
from langgraph.store.sqlite import SqliteStore

from benchmarks.facts import add_fact, bare_handler, new_name, numbers, sample_facts, with_facts, write
from benchmarks.measuring import Action, Connection, Result, medians, ratio, service
from storystate.settings import cache_dir
from tests.harness.clients import Author

MCP_PACKAGE = "@modelcontextprotocol/server-memory"
MCP_VERSION = "2026.8.31"

# By the number of facts.
TRIALS = {100: 15, 10_000: 5}
# A process that has been idle answers more slowly, and a call to StoryState passes through three.
PACES = {"one write at a time": 1, "ten in a row": 10}

# Each write adds a fact, so a trial is short and begins with new stores.
WRITES_IN_A_TRIAL = 50


def run(quick: bool) -> list[Result]:
    server = install_mcp_server()
    results = []
    with service() as (deployment, author), bare_handler(deployment) as bare_url:
        for facts, (pace, streak) in itertools.product(TRIALS, PACES.items()):
            count = 1 if quick else TRIALS[facts]
            trials = [uvloop.run(compare(author, bare_url, server, facts, streak)) for _ in range(count)]
            ms = {name: statistics.median(trial[name] for trial in trials) for name in trials[0]}
            measure = f"{facts:,} facts, {pace}:"
            results += [
                ratio(f"{measure} times as fast as server-memory", ms["mcp"], ms["ours"]),
                ratio(f"{measure} the same for the bare handler", ms["mcp"], ms["bare"]),
                ratio(f"{measure} times as fast as LangGraph's SQLite store", ms["langgraph"], ms["ours"]),
            ]
    return results


def install_mcp_server() -> Path:
    prefix = cache_dir() / f"server-memory-{MCP_VERSION}"
    program = prefix / "node_modules" / MCP_PACKAGE / "dist/index.js"
    if not program.exists():
        package = f"{MCP_PACKAGE}@{MCP_VERSION}"
        subprocess.run(["npm", "install", "--silent", "--ignore-scripts", "--prefix", prefix, package], check=True)
    return program


async def compare(author: Author, bare_url: str, server: Path, facts: int, streak: int) -> dict[str, float]:
    """Every store keeps its files on the same disk."""
    chat = with_facts(author, facts)
    async with AsyncExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        connection = await stack.enter_async_context(Connection(author.url, author.key))
        bare = await stack.enter_async_context(Connection(bare_url))
        actions = {
            "bare": lambda: write(bare, "/"),
            "ours": lambda: add_fact(connection, chat),
            "mcp": await stack.enter_async_context(mcp_writer(server, folder, facts)),
            "langgraph": await stack.enter_async_context(langgraph_writer(folder, facts)),
        }
        return await medians(actions, WRITES_IN_A_TRIAL // streak, streak=streak)


@asynccontextmanager
async def mcp_writer(server: Path, folder: Path, facts: int) -> AsyncIterator[Action]:
    """Over its standard input, with its default storage: one file, rewritten for each change and not synced."""
    pipe, environment = asyncio.subprocess.PIPE, os.environ | {"MEMORY_FILE_PATH": str(folder / "memory.jsonl")}
    process = await asyncio.create_subprocess_exec(
        "node", server, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL, env=environment, limit=2**26
    )

    async def ask(method: str, **params: Any) -> None:
        request = {"jsonrpc": "2.0", "id": next(numbers), "method": method, "params": params}
        process.stdin.write(json.dumps(request).encode() + b"\n")
        answer = json.loads(await process.stdout.readline())
        if "error" in answer or answer["result"].get("isError"):
            raise RuntimeError(answer)

    async def add(values: dict[str, str]) -> None:
        entities = [{"name": name, "entityType": "fact", "observations": [value]} for name, value in values.items()]
        await ask("tools/call", name="create_entities", arguments={"entities": entities})

    try:
        await ask("initialize", protocolVersion="2025-06-18", capabilities={}, clientInfo={"name": "b", "version": "1"})
        await add(sample_facts(facts))
        yield lambda: add({new_name(): "A new value"})
    finally:
        process.kill()
        await process.wait()


@asynccontextmanager
async def langgraph_writer(folder: Path, facts: int) -> AsyncIterator[Action]:
    with SqliteStore.from_conn_string(str(folder / "store.sqlite")) as store:
        store.setup()
        puts = [PutOp(("memories",), name, {"value": value}) for name, value in sample_facts(facts).items()]
        for start in range(0, facts, 1000):
            store.batch(puts[start : start + 1000])

        async def put() -> None:
            store.put(("memories",), new_name(), {"value": "A new value"})

        yield put
