"""What one tenant's largest requests cost another tenant, who plays all the while from a process of its own."""

import asyncio
import json
import multiprocessing
import os
import socket
import statistics
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from multiprocessing.connection import Connection as Pipe
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

import uvloop

from benchmarks.measuring import Connection, Result, ratio, service, timed
from benchmarks.proxy.provider import quick_provider
from tests.harness.clients import MEMORY, STATS, Api, Author, Chat, Operator, ok, tool_call, unique
from tests.harness.processes import Process
from tests.harness.provider import MODEL

MB, MIB = 1_000_000, 2**20
PAUSE_SECONDS = 0.01
ALONE_SECONDS = 1
# Snapshots and other work that a request leaves behind are part of its cost.
AFTERWARDS_SECONDS = 1
PATIENCE = 300

# Sends a row's requests, and gives their statuses.
Load = Callable[[], list[int]]


class Row(NamedTuple):
    title: str
    # Takes the share of the full size, and does all that is not to be measured.
    prepare: Callable[[Author, float], Load]
    statuses: tuple[int, ...]


ROWS: dict[str, Row] = {}


def row(title: str, *statuses: int) -> Callable[[Callable[[Author, float], Load]], None]:
    return lambda prepare: ROWS.update({prepare.__name__.replace("_", "-"): Row(title, prepare, statuses)})


def sending(api: Api, method: str, *paths: str, body: bytes | None = None) -> Load:
    """One request for each path, all at once."""

    def send(path: str) -> int:
        with api.stream(method, path, content=body, timeout=PATIENCE) as response:
            for _ in response.iter_raw():
                pass
            return response.status_code

    def load() -> list[int]:
        with ThreadPoolExecutor(len(paths)) as threads:
            return list(threads.map(send, paths))

    return load


def prose(length: float) -> str:
    sentence = "The lamps of the harbour were lit one by one, and nobody on the quay spoke of the ship. "
    return (sentence * (int(length) // len(sentence) + 1))[: int(length)]


def messages(count: float, length: float) -> bytes:
    return json.dumps({"messages": [{"role": "user", "content": prose(length)}] * int(count)}).encode()


@row("A bound key's batches of 128 `get_memory` of 15 KB, each kept for its Idempotency-Key", 200, 413, 429)
def kept_answers(author: Author, scale: float) -> Load:
    Operator(author.url).limit(author, stored_bytes=20 * MB)
    chat = author.chat(MEMORY, user="ann")
    chat.call("set_memory", key="tale", value=prose(15_000))
    bound = chat.via(key=author.new_key("player", conversation=chat.id))
    body = {"tool_calls": [tool_call("get_memory", key="tale")] * 128}
    keys = [{"Idempotency-Key": unique("batch")} for _ in range(int(100 * scale))]
    return lambda: [bound.post("/tool-calls", body, headers=key).status_code for key in keys]


@row("1 GB of request headers, with no key", 431)
def headers(author: Author, scale: float) -> Load:
    address, line = urlsplit(author.url), b"X-Padding: %b\r\n" % (b"x" * MB)

    def load() -> list[int]:
        with socket.create_connection((address.hostname, address.port), PATIENCE) as connection:
            with suppress(ConnectionError):
                connection.sendall(b"GET /healthz HTTP/1.1\r\nHost: bench\r\n")
                for _ in range(int(1000 * scale)):
                    connection.sendall(line)
                connection.sendall(b"\r\n")
            return [int(connection.recv(100).split()[1])]

    return load


@row("Fork 100,000 messages, three at once", 200)
def fork(author: Author, scale: float) -> Load:
    chat = author.chat(MEMORY)
    for _ in range(5):
        ok(chat.post("/messages", content=messages(20_000 * scale, 200), timeout=PATIENCE))
    body = json.dumps({"character": chat.character, "from": {"conversation": chat.id}}).encode()
    return sending(author, "PUT", *(f"/conversations/fork-{number}" for number in range(3)), body=body)


@row("`PUT` a 16 MiB store", 200)
def store(author: Author, scale: float) -> Load:
    memories = {f"fact-{number:05}": prose(149) for number in range(int(100_000 * scale))}
    body = json.dumps({"store": {"memories": memories}}).encode()
    return sending(author.chat(MEMORY), "PUT", f"/stores/{MEMORY}", body=body)


@row("`PUT` a 60 MB character", 200)
def character(author: Author, scale: float) -> Load:
    files = {f"book-{number}.txt": prose(15 * MB * scale) for number in range(4)}
    return sending(author, "PUT", "/characters/large", body=json.dumps({"config": {}, "files": files}).encode())


@row("`POST` 20,000 messages", 200)
def batch(author: Author, scale: float) -> Load:
    return sending(author.chat(MEMORY), "POST", "/messages", body=messages(20_000 * scale, 200))


@row("Three `GET /messages` over ten 15 MB messages", 200)
def pages(author: Author, scale: float) -> Load:
    chat = author.chat(MEMORY)
    for _ in range(10):
        ok(chat.post("/messages", content=messages(1, 15 * MB * scale), timeout=PATIENCE))

    def read_all(_: int) -> list[int]:
        statuses, cursor = [], ""
        while cursor is not None:
            response = chat.request("GET", "/messages", params={"cursor": cursor}, timeout=PATIENCE)
            statuses.append(response.status_code)
            cursor = response.json().get("next_cursor")
        return statuses

    def load() -> list[int]:
        with ThreadPoolExecutor(3) as threads:
            return [status for statuses in threads.map(read_all, range(3)) for status in statuses]

    return load


@row("Twenty 15 MB posts at once", 200)
def posts(author: Author, scale: float) -> Load:
    paths = [f"/conversations/{author.chat(MEMORY).id}/messages" for _ in range(20)]
    return sending(author, "POST", *paths, body=messages(1, 15 * MB * scale))


@row("16 MiB of `[]`", 413, 422)
def brackets(author: Author, scale: float) -> Load:
    body = b'{"messages":[%b[]]}' % (b"[]," * int((16 * MIB - 20) // 3 * scale))
    return sending(author.chat(MEMORY), "POST", "/messages", body=body)


@row("550,000 messages", 413)
def too_many_messages(author: Author, scale: float) -> Load:
    body = b'{"messages":[%b]}' % b",".join([b'{"role":"user","content":"a"}'] * int(550_000 * scale))
    return sending(author.chat(MEMORY), "POST", "/messages", body=body)


@row("A 60 MB character of `1.0`", 413, 422)
def decimals(author: Author, scale: float) -> Load:
    body = b'{"config":{"numbers":[%b1.0]}}' % (b"1.0," * 15 * MB)
    return sending(author, "PUT", "/characters/numbers", body=body)


@row("Four chats of 10,000 messages and 15 MB at once", 200)
def chats(author: Author, scale: float) -> Load:
    roles = ["user", "assistant"] * int(5000 * scale) + ["user"]
    history = [{"role": role, "content": f"{number} {prose(1500)}"} for number, role in enumerate(roles)]
    paths = [f"/conversations/{author.chat(MEMORY).id}/chat/completions" for _ in range(4)]
    return sending(author, "POST", *paths, body=json.dumps({"messages": history}).encode())


@row("Four chats of one 15 MB message with an emoji", 200)
def wide_chats(author: Author, scale: float) -> Load:
    paths = [f"/conversations/{author.chat(MEMORY).id}/chat/completions" for _ in range(4)]
    body = {"messages": [{"role": "user", "content": f"{prose(15 * MB * scale)}😀"}]}
    return sending(author, "POST", *paths, body=json.dumps(body).encode())


@row("Twenty MCP calls whose arguments are 1 MB of `1.0`", 200)
def mcp(author: Author, scale: float) -> Load:
    call = b'{"name":"search_memory","arguments":{"query":"tide","numbers":[%b1.0]}}' % (b"1.0," * int(260_000 * scale))
    body = b'{"jsonrpc":"2.0","id":1,"method":"tools/call","params":%b}' % call
    return sending(author.chat(MEMORY), "POST", *["/mcp"] * 20, body=body)


@row("Three exports of a 60 MB character, and ten downloads of a 15 MB file", 200)
def exports(author: Author, scale: float) -> Load:
    name = author.character()
    for number in range(4):
        ok(author.put(f"/characters/{name}/files/{number}.bin", content=os.urandom(int(15 * MB * scale))))
    return sending(author, "GET", *[f"/characters/{name}/export"] * 3, *[f"/characters/{name}/files/0.bin"] * 10)


@row("Two exports of a user with four 15 MB messages", 200)
def user_exports(author: Author, scale: float) -> Load:
    chat = author.chat(MEMORY, user="ann")
    for _ in range(4):
        ok(chat.post("/messages", content=messages(1, 15 * MB * scale), timeout=PATIENCE))
    return sending(author, "GET", *["/users/ann"] * 2)


@row("A token reads the profile of a card of five million `[]`", 200)
def profile(author: Author, scale: float) -> Load:
    name = author.character(files={"card.json": '{"tags":[%s[]]}' % ("[]," * int(5_000_000 * scale))})
    return sending(author.token(), "GET", *[f"/characters/{name}/profile"] * 4)


def run(quick: bool, rows: tuple[str, ...] = ()) -> list[Result]:
    with tempfile.TemporaryDirectory() as folder, quick_provider(Path(folder)) as model_url:
        return [result for name in rows or ROWS for result in measure(ROWS[name], 0.05 if quick else 1, model_url)]


def measure(row: Row, scale: float, model_url: str) -> list[Result]:
    """Each row has a deployment of its own, since a process does not give back all the memory that it has freed."""
    with (
        service(model_url=model_url, model=MODEL) as (deployment, author),
        neighbour(Operator(deployment.url).tenant().chat(STATS)) as playing,
    ):
        with playing() as alone:
            time.sleep(ALONE_SECONDS)
        load, processes = row.prepare(author, scale), (deployment.apis[0], deployment.workers[0])
        for process in processes:
            forget_peak(process)
        with playing() as beside:
            began = time.perf_counter()
            statuses = Counter(load())
            seconds = time.perf_counter() - began
            time.sleep(AFTERWARDS_SECONDS)
        api, worker = map(peak_megabytes, processes)
    wrong = sum(count for status, count in statuses.items() if status not in row.statuses)
    answers = ", ".join(f"{count} × {status}" for status, count in sorted(statuses.items()))
    refusal = [] if 200 in row.statuses else [Result("… time until it is refused", seconds, "s", at_most=1)]
    return [
        ratio(f"{row.title}: a neighbour's slowest call", max(beside.ms), statistics.median(alone.ms), at_most=25),
        Result("… peak memory", max(api, worker), "MB", 500, basis=f"API {api:,.0f} MB, worker {worker:,.0f} MB"),
        Result(
            "… the neighbour's failed calls, and wrong answers to the load",
            beside.failures + wrong,
            "",
            at_most=0,
            basis=f"{beside.failures} of {len(beside.ms):,} calls; {answers} in {seconds:.2f} s",
        ),
        *refusal,
    ]


class Calls:
    ms: list[float]
    failures: int


@contextmanager
def neighbour(chat: Chat) -> Iterator[Callable[..., object]]:
    """Gives a context manager, within which the neighbour plays."""
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    process = context.Process(target=_serve, args=(chat, theirs), daemon=True)
    process.start()

    @contextmanager
    def playing() -> Iterator[Calls]:
        calls = Calls()
        ours.send("begin")
        ours.recv()
        yield calls
        ours.send("end")
        calls.ms, calls.failures = ours.recv()

    try:
        yield playing
    finally:
        process.kill()
        process.join()


def _serve(chat: Chat, orders: Pipe) -> None:
    while orders.recv():
        orders.send(uvloop.run(_play(chat, orders)))


async def _play(chat: Chat, orders: Pipe) -> tuple[list[float], int]:
    ms, failures = [], 0
    async with Connection(chat.url, chat.key) as api:

        async def call() -> None:
            nonlocal failures
            try:
                await api.call(chat, "delta_stat", name="gold", delta=1)
            except RuntimeError:
                failures += 1

        await api.call(chat, "set_stat", name="gold", value=0)
        orders.send("begun")
        while not orders.poll():
            ms.append(await timed(call))
            await asyncio.sleep(PAUSE_SECONDS)
    orders.recv()
    return ms, failures


def forget_peak(process: Process) -> None:
    Path(f"/proc/{process.pid}/clear_refs").write_text("5")


def peak_megabytes(process: Process) -> float:
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) * 1024 / MB
