"""Timing a streamed reply. It is only stamped as it comes, and is read and checked afterwards."""

import json
import statistics
import time
from collections.abc import Mapping
from typing import Any, NamedTuple

import aiohttp


class Times(NamedTuple):
    """Milliseconds since the request."""

    first_token: float
    last_token: float
    end: float


class Reply(NamedTuple):
    words: list[str]
    times: Times
    is_matched: bool


async def streamed(session: aiohttp.ClientSession, url: str, body: object, headers: Mapping[str, str] = {}) -> Reply:
    content, headers = json.dumps(body).encode(), {"Content-Type": "application/json", **headers}
    started = time.perf_counter()
    async with session.post(url, data=content, headers=headers) as response:
        pieces = [(piece, (time.perf_counter() - started) * 1000) async for piece in response.content.iter_any()]
    return reply_in(pieces, response.headers)


def reply_in(pieces: list[tuple[bytes, float]], headers: Mapping[str, str]) -> Reply:
    """Raises for a refusal, and for a stream that has no text or breaks off, however quickly it began."""
    chunks, rest = list[tuple[dict[str, Any], float]](), b""
    for piece, ms in pieces:
        *events, rest = (rest + piece).split(b"\n\n")
        chunks += [(json.loads(event[5:]), ms) for event in events if event.startswith(b"data: {")]
    deltas = [(choice["delta"], ms) for chunk, ms in chunks for choice in chunk.get("choices", ())]
    words = [(delta["content"], ms) for delta, ms in deltas if delta.get("content")]
    whole = b"".join(piece for piece, _ in pieces)
    if not words or any("error" in chunk for chunk, _ in chunks) or not whole.endswith(b"[DONE]\n\n"):
        raise RuntimeError(f"A stream failed: {whole[-500:]!r}")
    is_matched = headers.get("StoryState-Parent-Source", "match") == "match"
    return Reply([word for word, _ in words], Times(words[0][1], words[-1][1], pieces[-1][1]), is_matched)


def median_of(samples: list[Times]) -> Times:
    """The first tenth only warms up."""
    return Times(*map(statistics.median, zip(*samples[len(samples) // 10 :], strict=True)))
