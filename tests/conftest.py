import pytest
from hypothesis import settings

from tests.harness.bucket import bucket, bucket_server  # noqa: F401
from tests.harness.clients import Operator, pool
from tests.harness.cluster import RedisCluster
from tests.harness.processes import Deployment
from tests.harness.provider import ScriptedProvider
from tests.harness.stored import namespace_of

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=100)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--testcontainers", action="store_true", help="run the shared Redis in a Docker container")
    parser.addoption(
        "--cluster", nargs="?", const="redis-server", metavar="PROGRAM", help="share a cluster of this server instead"
    )


def pytest_unconfigure():
    pool.close()


@pytest.fixture(scope="session")
def container_url(request):
    if not request.config.getoption("--testcontainers"):
        yield None
        return
    from testcontainers.core.container import DockerContainer
    from testcontainers.core.wait_strategies import LogMessageWaitStrategy

    container = DockerContainer("redis:7.4", ports=[6379], command="--appendonly yes --appendfsync always")
    with container.waiting_for(LogMessageWaitStrategy("Ready to accept connections")):
        yield f"redis://{container.get_container_host_ip()}:{container.get_exposed_port(6379)}"


@pytest.fixture(scope="session")
def shared_redis(request, tmp_path_factory, container_url):
    """The settings that lead the shared deployment to its Redis."""
    if program := request.config.getoption("--cluster"):
        with RedisCluster(tmp_path_factory.mktemp("cluster"), program=program) as cluster:
            yield {"redis_url": cluster.url, "redis_replicas": 1}
    else:
        yield {"redis_url": container_url}


@pytest.fixture(scope="session")
def deployment(tmp_path_factory, shared_redis):
    """Shared by the tests, which keep apart by each having a tenant. One that breaks things makes its own."""
    with Deployment(tmp_path_factory.mktemp("deployment"), **shared_redis) as running:
        yield running


@pytest.fixture(scope="session")
def operator(deployment):
    return Operator(deployment.url)


@pytest.fixture
def author(operator):
    return operator.tenant()


@pytest.fixture
def provider(operator, author):
    with ScriptedProvider() as running:
        yield running.attach(operator, author)


@pytest.fixture
def namespace(deployment, author):
    return namespace_of(deployment, author)
