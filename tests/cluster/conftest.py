from functools import partial

import pytest

from tests.harness.clients import Operator
from tests.harness.cluster import RedisCluster
from tests.harness.inside import with_database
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
    return partial(with_database, cluster.url, replicas=1)
