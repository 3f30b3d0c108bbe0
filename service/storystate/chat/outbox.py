"""The chunks of a streamed reply, on their way from its attempt to its request."""

import asyncio

from storystate.models.completion import Json


class Outbox:
    def __init__(self) -> None:
        self.is_closed = False
        self._chunks: list[Json] = []
        self._news: asyncio.Future[None] | None = None
        # It outlasts the wait that set it, since a timer for every chunk would cost as much as the chunk.
        self._alarm: asyncio.TimerHandle | None = None

    def put(self, chunk: Json) -> None:
        self._chunks.append(chunk)
        self._wake()

    def close(self) -> None:
        self.is_closed = True
        if self._alarm:
            self._alarm.cancel()
        self._wake()

    async def take(self, seconds: float) -> list[Json]:
        """All that are ready, so that they can share a write. It waits at most this long, and may give none."""
        if not (self._chunks or self.is_closed):
            loop = asyncio.get_running_loop()
            self._news, self._alarm = loop.create_future(), self._alarm or loop.call_later(seconds, self._ring)
            await self._news
        chunks, self._chunks = self._chunks, []
        return chunks

    def _ring(self) -> None:
        self._alarm = None
        self._wake()

    def _wake(self) -> None:
        if self._news and not self._news.done():
            self._news.set_result(None)
