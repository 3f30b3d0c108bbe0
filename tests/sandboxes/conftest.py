import asyncio

import pytest

from storystate_workers.sandboxes.pool import Sandboxes


@pytest.fixture(scope="module")
def run():
    with asyncio.Runner() as runner:
        yield runner.run


@pytest.fixture(scope="module")
def sandboxes(run):
    pool = Sandboxes()
    yield pool
    run(pool.close())
