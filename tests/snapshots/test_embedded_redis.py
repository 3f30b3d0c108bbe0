import asyncio
import sys

import psutil
import pytest

from storystate.local.embedded_redis import URL_FILE, embedded_redis
from storystate.settings import StartupError
from tests.harness.processes import Process, wait_until

HOLDER = """
import asyncio, pathlib
from storystate.local.embedded_redis import embedded_redis

async def hold():
    async with embedded_redis(pathlib.Path()):
        await asyncio.Event().wait()

asyncio.run(hold())
"""


def test_the_folder_stays_locked_while_the_redis_of_a_killed_process_lives(tmp_path):
    async def start_another():
        async with embedded_redis(tmp_path):
            pass

    holder = Process([sys.executable, "-c", HOLDER], tmp_path / "log", cwd=tmp_path)
    try:
        wait_until((tmp_path / URL_FILE).exists, "Redis to start")
        [redis] = psutil.Process(holder.pid).children()
        redis.suspend()
    finally:
        holder.kill()
    try:
        with pytest.raises(StartupError, match="Another StoryState"):
            asyncio.run(start_another())
    finally:
        redis.kill()
