"""What the benchmarks share: a deployment, a client that costs little, and timing."""

import asyncio
import json
import random
import statistics
import tempfile
import time
from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self
from urllib.parse import urlsplit

from tests.harness.clients import Author, Chat, Operator
from tests.harness.processes import Deployment
from tests.released.release import MixedDeployment, Release

Action = Callable[[], Awaitable[object]]


@dataclass(frozen=True)
class Result:
    measure: str
    value: float
    unit: str = "×"
    at_most: float | None = None
    at_least: float | None = None
    # The figures behind a ratio.
    basis: str = ""

    @property
    def missed(self) -> bool:
        too_high = self.at_most is not None and self.value > self.at_most
        return too_high or (self.at_least is not None and self.value < self.at_least)


def ratio(measure: str, ms: float, against_ms: float, **target: float) -> Result:
    return Result(measure, ms / against_ms, "×", basis=f"{ms:.2f} ms / {against_ms:.2f} ms", **target)


@contextmanager
def service(**options: Any) -> Iterator[tuple[Deployment, Author]]:
    """A deployment that syncs every write, and a tenant whose rate limit is out of the way."""
    with tempfile.TemporaryDirectory() as folder, Deployment(Path(folder), **options) as deployment:
        yield deployment, Operator(deployment.url).tenant(requests_per_second=1_000_000)


@contextmanager
def released_service() -> Iterator[tuple[Deployment, Author]]:
    """As `service`, on the released commit."""
    with (
        tempfile.TemporaryDirectory() as source,
        tempfile.TemporaryDirectory() as folder,
        MixedDeployment(Path(folder)) as deployment,
    ):
        program = Release.from_history(Path(source)).program
        deployment.start_worker(program)
        yield deployment, Operator(deployment.start_api(program)).tenant(requests_per_second=1_000_000)


class Connection:
    """One kept-alive HTTP connection. A full client would take more CPU than the service that it measures."""

    def __init__(self, url: str, key: str = "") -> None:
        self._address, self.key = urlsplit(url), key

    async def __aenter__(self) -> Self:
        self._reader, self._writer = await asyncio.open_connection(self._address.hostname, self._address.port)
        return self

    async def __aexit__(self, *_: object) -> None:
        self._writer.close()

    async def send(self, method: str, path: str, body: Any = None) -> bytes:
        content = b"" if body is None else json.dumps(body).encode()
        head = f"{method} {path} HTTP/1.1\r\nHost: bench\r\nAuthorization: Bearer {self.key}\r\n"
        self._writer.write(f"{head}Content-Length: {len(content)}\r\n\r\n".encode() + content)
        headers = (await self._reader.readuntil(b"\r\n\r\n")).lower()
        length = headers.partition(b"content-length: ")[2].partition(b"\r\n")[0]
        answer = await self._reader.readexactly(int(length or 0))
        if not headers.startswith(b"http/1.1 2") or b'"ok":false' in answer:
            raise RuntimeError(f"{method} {path} failed: {answer[:500]!r}")
        return answer

    async def call(self, chat: Chat, tool: str, /, **arguments: Any) -> bytes:
        return await self.send("POST", f"{chat.prefix}/tool-calls", {"tool_calls": [call_of(tool, **arguments)]})


def call_of(tool: str, /, **arguments: Any) -> dict[str, Any]:
    return {"id": "1", "type": "function", "function": {"name": tool, "arguments": json.dumps(arguments)}}


async def timed(action: Action) -> float:
    started = time.perf_counter()
    await action()
    return (time.perf_counter() - started) * 1000


async def medians(actions: Mapping[str, Action], rounds: int, pause: float = 0, streak: int = 1) -> dict[str, float]:
    """Milliseconds for each action. They take turns, `streak` calls each, so that a slow moment hits all alike.

    The order is shuffled, because whoever follows a heavy action finds the processor's caches cold.
    """
    samples: dict[str, list[float]] = {name: [] for name in actions}
    warm_up, order = max(2, rounds // 10), random.Random(1)
    for _ in range(warm_up + rounds):
        for name in order.sample(list(actions), len(actions)):
            samples[name] += [await timed(actions[name]) for _ in range(streak)]
            await asyncio.sleep(pause)
    return {name: statistics.median(times[warm_up * streak :]) for name, times in samples.items()}
