"""The tests of fairness whose work lies in many partitions when their deployment is on a cluster."""

import pytest

from tests.fairness.test_agendas import *  # noqa: F403
from tests.fairness.test_workers import *  # noqa: F403
from tests.harness.cluster import RedisCluster

pytestmark = pytest.mark.long


@pytest.fixture(scope="module")
def own_redis(tmp_path_factory):
    with RedisCluster(tmp_path_factory.mktemp("own"), replicas=0) as running:
        yield {"redis_url": running.url}
