import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import version
from pathlib import Path

import yaml

from tests.harness.clients import Operator
from tests.harness.processes import PATIENCE, Deployment, status_of, wait_until
from tests.harness.provider import After

ASKER = {"id": "test.asker", "implementation": "studio.sub-agent", "prompt": "Answer.", "description": "Asks."}


def test_sigterm_lets_a_request_that_is_under_way_finish(tmp_path, provider):
    answer = threading.Event()
    provider.script(After(answer, "Yes."))
    with Deployment(tmp_path, drain_seconds=PATIENCE) as deployment, ThreadPoolExecutor() as threads:
        operator, processes = Operator(deployment.url), (*deployment.apis, *deployment.workers)
        author = operator.tenant()
        provider.attach(operator, author)
        call = threads.submit(author.chat(ASKER).call, "asker", input="Well?")
        wait_until(lambda: provider.open_requests, "the call to begin")
        for process in processes:
            process.send(signal.SIGTERM)
        wait_until(lambda: status_of(f"{deployment.url}/readyz") != 200, "the API to stop taking requests")
        answer.set()
        assert call.result() == "Yes."
        assert [process.popen.wait(PATIENCE) for process in processes] == [0, 0]


def test_the_chart_names_the_version_that_the_code_has():
    assert yaml.safe_load(Path("helm/storystate/Chart.yaml").read_text())["appVersion"] == version("storystate")
