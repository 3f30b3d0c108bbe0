import asyncio

from storystate.chat.outbox import Outbox
from tests.harness.processes import PATIENCE


def test_chunks_that_are_ready_are_taken_together():
    async def main():
        outbox = Outbox()
        taking = asyncio.create_task(outbox.take(PATIENCE))
        await asyncio.sleep(0)
        outbox.put_nowait({"n": 1})
        outbox.put_nowait({"n": 2})
        assert await taking == [{"n": 1}, {"n": 2}]
        outbox.put_nowait({"n": 3})
        outbox.close()
        assert [await outbox.take(PATIENCE), await outbox.take(PATIENCE)] == [[{"n": 3}], []]

    asyncio.run(main())


def test_every_silence_ends_so_that_a_stream_can_be_kept_alive():
    async def main():
        outbox = Outbox()
        async with asyncio.timeout(PATIENCE):
            assert [await outbox.take(0.01), await outbox.take(0.01), outbox.is_closed] == [[], [], False]

    asyncio.run(main())
