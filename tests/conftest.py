import pytest
from hypothesis import settings

from tests.harness.clients import Operator, pool
from tests.harness.processes import Deployment
from tests.harness.provider import ScriptedProvider

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=100)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--testcontainers", action="store_true", help="run the shared Redis in a Docker container")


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
def deployment(tmp_path_factory, container_url):
    """Shared by the tests, which keep apart by each having a tenant. One that breaks things makes its own."""
    with Deployment(tmp_path_factory.mktemp("deployment"), container_url) as running:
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
