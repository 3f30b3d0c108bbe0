from tests.harness.clients import Api
from tests.harness.processes import Deployment

ORIGIN = "https://chat.example"


def test_browsers_are_let_in_only_from_listed_origins(deployment, tmp_path):
    def preflight(url, origin):
        asking = {"Access-Control-Request-Method": "POST", "Access-Control-Request-Headers": "authorization"}
        response = Api(url, None).request("OPTIONS", "/conversations/c/preload", headers=asking | {"Origin": origin})
        return response.headers.get("access-control-allow-origin")

    assert preflight(deployment.url, ORIGIN) is None
    with Deployment(tmp_path, deployment.redis_url, workers=0, cors_origins=f"{ORIGIN}, https://b.example") as listing:
        assert preflight(listing.url, ORIGIN) == ORIGIN
        assert preflight(listing.url, "https://other.example") is None
        refused = Api(listing.url, None).request("GET", "/whoami", headers={"Origin": ORIGIN})
        assert (refused.status_code, refused.headers["access-control-allow-origin"]) == (401, ORIGIN)
        assert "etag" in refused.headers["access-control-expose-headers"].lower()
        assert "storystate-conversation" in refused.headers["access-control-expose-headers"].lower()
