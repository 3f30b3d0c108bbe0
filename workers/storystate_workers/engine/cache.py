"""What an agent has worked out in one conversation, and would rather not work out again."""

from storystate.storage.state.cells import Cells

TEXTS = "/texts/"


class Cache:
    """It never rewinds and all branches share it, so a key must be a digest of all that its value depends on."""

    def __init__(self, records: Cells, agent_id: str) -> None:
        self._records = records
        self._collection = TEXTS + agent_id

    async def get(self, key: str) -> bytes | None:
        return await self._records.get(self._collection, key)

    async def put(self, key: str, value: bytes, *, keep: int) -> None:
        """`value` is JSON. The oldest values beyond `keep` are dropped."""
        await self._records.put(self._collection, key, value)
        await self._records.trim(self._collection, keep)
