import pytest

from tests.harness.clients import Operator
from tests.harness.processes import Deployment, wait_until
from tests.harness.snapshots import folder_of, start_afresh


@pytest.fixture(scope="session")
def resting_deployment(tmp_path_factory):
    with Deployment(tmp_path_factory.mktemp("snapshots"), snapshot_seconds=86_400) as running:
        wait_until((folder_of(running) / "origin.json").exists, "the worker's first round")
        yield running


@pytest.fixture
def deployment(resting_deployment):
    """An empty one, whose worker leaves the saving to the test."""
    start_afresh(resting_deployment)
    return resting_deployment


@pytest.fixture
def operator(deployment):
    return Operator(deployment.url)
