"""A snapshot volume that belongs to another user, as when its driver ignores Kubernetes's fsGroup."""

import os

import pytest

from tests.harness.clients import Operator, ok
from tests.harness.processes import STORYSTATE, Deployment, Process, environment, wait_until
from tests.harness.snapshots import save

# Root writes anywhere, unless it gives that up.
UNPRIVILEGED = ["setpriv", "--bounding-set=-dac_override", "--inh-caps=-all"] if os.geteuid() == 0 else []


@pytest.mark.long
@pytest.mark.parametrize("has_snapshots", [False, True], ids=["new", "in use"])
def test_a_worker_says_at_its_start_that_it_cannot_write(tmp_path, has_snapshots):
    with Deployment(tmp_path, workers=0, snapshot_seconds=0.4) as deployment:
        volume, operator = deployment.settings["data_dir"], Operator(deployment.url)
        volume.mkdir(exist_ok=True)
        if has_snapshots:
            save(deployment)
        folders = [volume, *volume.glob("snapshots")]
        for folder in folders:
            folder.chmod(0o555)

        def failure():
            return ok(operator.get("/ops/summary"))["snapshot_failure"]

        worker = Process([*UNPRIVILEGED, STORYSTATE, "worker"], tmp_path / "log", environment(**deployment.settings))
        deployment.workers.append(worker)
        assert wait_until(failure, "the failure") == "io"
        assert f"Cannot write snapshots in {volume / 'snapshots'}" in worker.output()
        assert f"Let the user {os.geteuid()} write there" in worker.output()

        for folder in folders:
            folder.chmod(0o755)
        wait_until(lambda: failure() is None, "the failure to end")
