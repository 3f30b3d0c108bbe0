"""The chunks of a streamed reply, on their way from its attempt to its request."""

import asyncio

from storystate.models.completion import Json


class Outbox(asyncio.Queue[Json | None]):
    """None follows the last chunk."""

    def __init__(self) -> None:
        super().__init__()
        self.is_closed = False
        self._news: asyncio.Future[None] | None = None
        # It outlasts the wait that set it, since a timer for every chunk would cost as much as the chunk.
        self._alarm: asyncio.TimerHandle | None = None

    def put_nowait(self, item: Json | None) -> None:
        super().put_nowait(item)
        self._wake()

    def close(self) -> None:
        self.is_closed = True
        if self._alarm:
            self._alarm.cancel()
        self.put_nowait(None)

    async def take(self, seconds: float) -> list[Json]:
        """All that are ready, so that they can share a write. It waits at most this long, and may give none."""
        if self.empty() and not self.is_closed:
            loop = asyncio.get_running_loop()
            self._news, self._alarm = loop.create_future(), self._alarm or loop.call_later(seconds, self._ring)
            await self._news
        return [chunk for _ in range(self.qsize()) if (chunk := self.get_nowait()) is not None]

    def _ring(self) -> None:
        self._alarm = None
        self._wake()

    def _wake(self) -> None:
        if self._news and not self._news.done():
            self._news.set_result(None)
