from pathlib import Path

from tests.harness.clients import Api


def test_the_committed_document_is_the_one_that_is_served(deployment):
    served = Api(deployment.url, None, "").get("/openapi.json")
    is_current = served.content == Path("openapi/openapi.json").read_bytes()
    assert is_current, "run `make openapi`"
