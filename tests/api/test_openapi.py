import json
from pathlib import Path

from tests.harness.clients import Api


def test_the_committed_document_is_the_one_that_is_served(deployment):
    served = Api(deployment.url, None, "").get("/openapi.json")
    assert served.json() == json.loads(Path("openapi/openapi.json").read_text()), "run `make openapi`"
