import pytest

from tests.custom.sources import agent_file
from tests.harness.clients import Operator
from tests.harness.collector import Collector
from tests.harness.processes import Deployment
from tests.harness.provider import ScriptedProvider

ORACLE_CODE = """
export async function onToolCall(tool, args, store, studio) {
  if (tool === "ask") return await studio.callModel("Answer.", [{role: "user", content: "Well?"}], 10);
  if (tool === "fail") throw new Error(args.text);
  while (tool === "spin");
  return "done";
}
"""
ORACLE_TAGS = "@api studio.model\n" + "".join(
    f'@tool {name}\n@tool-params {{"properties": {{"text": {{"type": "string"}}}}}}\n'
    for name in ("ask", "fail", "spin", "rest")
)


@pytest.fixture(scope="session")
def collector():
    with Collector() as running:
        yield running


@pytest.fixture(scope="session")
def replicas(tmp_path_factory, collector):
    """Two of each tier, with every trace exported and everything logged. Its workers take one job each."""
    settings = {"OTEL_EXPORTER_OTLP_ENDPOINT": collector.url, "OTEL_BSP_SCHEDULE_DELAY": 50, "log_level": "debug"}
    folder = tmp_path_factory.mktemp("replicas")
    settings["liveness_file"] = folder / "alive"
    with Deployment(folder, apis=2, workers=2, worker_jobs=1, queue_size=8, **settings) as running:
        yield running


@pytest.fixture
def operator(replicas):
    return Operator(replicas.url)


@pytest.fixture
def provider():
    with ScriptedProvider() as running:
        yield running


@pytest.fixture
def oracle(operator, author, provider):
    """A character whose tool `ask` keeps a job and a sandbox for as long as the provider keeps its answer."""
    provider.attach(operator, author)
    return author.character("test.oracle", files=agent_file("javascript", "test.oracle", ORACLE_TAGS, ORACLE_CODE))
