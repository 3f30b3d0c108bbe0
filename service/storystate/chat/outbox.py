"""The chunks of a streamed reply, on their way from its attempt to its request."""

import asyncio
from contextlib import suppress

from storystate.models.completion import Json


class Outbox:
    def __init__(self) -> None:
        self.is_closed = False
        self._chunks: list[Json] = []
        self._has_news = asyncio.Event()

    def put(self, chunk: Json) -> None:
        self._chunks.append(chunk)
        self._has_news.set()

    def close(self) -> None:
        self.is_closed = True
        self._has_news.set()

    async def take(self, seconds: float) -> list[Json]:
        """All that are ready, so that they can share a write. None come if it closes, or the time passes, first."""
        if not (self._chunks or self.is_closed):
            self._has_news.clear()
            with suppress(TimeoutError):
                async with asyncio.timeout(seconds):
                    await self._has_news.wait()
        chunks, self._chunks = self._chunks, []
        return chunks
