"""Every process adds its measurements to totals in Redis, so any API replica can speak for the whole deployment."""

import asyncio
import os
import resource
import secrets
import socket
import sys
from collections import defaultdict
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from datetime import UTC, datetime

from storystate.contracts.ops import Process, Series, Tier
from storystate.loops import outlasting
from storystate.storage.redis.database import Database
from storystate.storage.redis.transaction import Stale, Transaction
from storystate.storage.tenancy import metrics
from storystate.telemetry import tracing
from storystate.telemetry.instruments import Instruments
from storystate.telemetry.timings import JOBS, REQUESTS, note_watching, take_traffic
from storystate.waiting import set_or_timed_out

REPORT_SECONDS = 1


@asynccontextmanager
async def telemetry(database: Database, tier: Tier) -> AsyncIterator[None]:
    with tracing.exported(f"storystate-{tier}"):
        reporter, stopping = _Reporter(database, tier), asyncio.Event()
        reporting = asyncio.create_task(reporter.run(stopping))
        try:
            yield
        finally:
            stopping.set()
            await reporting


class _Reporter:
    def __init__(self, database: Database, tier: Tier) -> None:
        self._database = database
        self._id = secrets.token_hex(8)
        self._process = Process(tier, socket.gethostname(), os.getpid(), datetime.now(UTC), 0)
        self._instruments = Instruments()
        self._unconfirmed: Transaction | None = None

    async def run(self, stopping: asyncio.Event) -> None:
        while not stopping.is_set():
            await self._report(alive=True)
            await set_or_timed_out(stopping, REPORT_SECONDS)
        await self._report(alive=False)

    async def _report(self, alive: bool) -> None:
        """While Redis is away the counts gather here, so what an outage did to requests is seen afterwards."""
        if self._process.tier == "api":
            note_watching()
        with outlasting("telemetry"):
            await self._deliver()
            self._unconfirmed = self._next_report(alive)
            await self._deliver()

    async def _deliver(self) -> None:
        if self._unconfirmed is not None:
            with suppress(Stale):
                await self._unconfirmed.commit(self._database)
            self._unconfirmed = None

    def _next_report(self, alive: bool) -> Transaction:
        growth = defaultdict[Series, float](float)
        for series, value in (*REQUESTS.take(), *JOBS.take(), *self._instruments.take()):
            growth[series] += value
        self._process.peak_memory_bytes = _peak_memory_bytes()
        return metrics.report(self._id, self._process if alive else None, growth, *take_traffic())


def _peak_memory_bytes() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
