import asyncio

import pytest

from storystate.storage.redis.database import Database
from tests.harness.clients import Operator
from tests.harness.cluster import RedisCluster
from tests.harness.processes import Deployment


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with RedisCluster(tmp_path_factory.mktemp("cluster")) as running:
        yield running


@pytest.fixture(scope="module")
def deployment(tmp_path_factory, cluster):
    with Deployment(tmp_path_factory.mktemp("deployment"), cluster.url, redis_replicas=1) as running:
        yield running


@pytest.fixture(scope="module")
def operator(deployment):
    return Operator(deployment.url)


@pytest.fixture
def on_cluster(cluster):
    """Runs `scenario(database)`."""

    def run(scenario):
        async def main():
            database = Database(cluster.url, replicas=1)
            try:
                return await scenario(database)
            finally:
                await database.close()

        return asyncio.run(main())

    return run
