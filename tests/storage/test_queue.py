import asyncio

from storystate.contracts.jobs import Caller
from storystate.contracts.limits import Limits
from storystate.storage.database import Database
from storystate.storage.queue import LATE, Idempotency, JobQueue, Ticket
from tests.harness.processes import RedisServer


def test_a_job_that_outlives_its_deadline_cannot_let_its_retries_run_twice(tmp_path):
    async def scenario(database):
        queue, caller = JobQueue(database), Caller("tenant", "namespace", Limits())

        async def send(ticket_id, timeout_ms):
            await queue.heartbeat("worker", [])
            ticket = Ticket(ticket_id, "channel", "conversation", True, Idempotency("key", "request"), False)
            return await queue.enqueue(ticket, caller, b"", timeout_ms, 100)

        # Redis or the workers were away for many times the deadline.
        await send("first", 1)
        await asyncio.sleep(0.05)
        jobs = {await send("second", 60_000)}
        await queue.finish("first", LATE)
        jobs.add(await send("third", 60_000))
        waiting = (await queue.state()).jobs
        await database.close()
        return jobs, waiting

    server = RedisServer(tmp_path)
    try:
        assert asyncio.run(scenario(Database(server.url))) == ({"first", "third"}, 1)
    finally:
        server.stop()
