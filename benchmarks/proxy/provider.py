"""A model that costs next to nothing, in a process of its own, so that it neither slows the client nor waits for it."""

import asyncio
import json
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import cycle
from pathlib import Path

import uvloop
from aiohttp import web

from benchmarks.prose import prose
from tests.harness.processes import Process, free_port, status_of, wait_until
from tests.harness.provider import DONE, MODEL, USAGE, Say, delta

CHUNKS = 60
# As a real model's do, this one's chunks arrive one by one.
PACED_MODEL, SECONDS_BETWEEN_CHUNKS = "paced-model", 0.002
# The rest of a request is not read, so that a long one costs little more than its transfer.
_STREAMED = re.compile(rb'"stream": ?true')


@contextmanager
def quick_provider(folder: Path) -> Iterator[str]:
    port = free_port()
    process, url = (
        Process([sys.executable, "-m", __name__, str(port)], folder / "model.log"),
        f"http://127.0.0.1:{port}",
    )
    try:
        wait_until(lambda: status_of(url), "the provider")
        yield f"{url}/v1"
    finally:
        process.stop()


def _frames(words: list[str]) -> list[bytes]:
    chunks = [delta(role="assistant", content=""), *(delta(content=f"{word} ") for word in words), delta("stop")]
    chunks.append(delta() | {"choices": [], "usage": USAGE})
    return [*(b"data: %b\n\n" % json.dumps(chunk).encode() for chunk in chunks), DONE]


def _serve(port: int) -> None:
    words = " ".join(prose(1000, seed=2)).split()
    replies = cycle(words[start : start + CHUNKS] for start in range(0, len(words) - CHUNKS, CHUNKS))
    streams = cycle([_frames(next(replies)) for _ in range(500)])

    async def complete(request: web.Request) -> web.StreamResponse:
        body = await request.read()
        if not _STREAMED.search(body):
            return web.json_response(Say(" ".join(next(replies))).whole())
        is_paced, response = PACED_MODEL.encode() in body, web.StreamResponse()
        response.content_type = "text/event-stream"
        await response.prepare(request)
        for frame in next(streams):
            await response.write(frame)
            if is_paced:
                await asyncio.sleep(SECONDS_BETWEEN_CHUNKS)
        return response

    async def models(_: web.Request) -> web.Response:
        return web.json_response({"data": [{"id": MODEL}, {"id": PACED_MODEL}]})

    app = web.Application(client_max_size=64 << 20)
    app.add_routes([web.post("/v1/chat/completions", complete), web.get("/v1/models", models)])
    web.run_app(app, host="127.0.0.1", port=port, access_log=None, print=None, loop=uvloop.new_event_loop())


if __name__ == "__main__":
    _serve(int(sys.argv[1]))
