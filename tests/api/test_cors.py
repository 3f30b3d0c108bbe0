from tests.harness.clients import Api
from tests.harness.processes import Deployment

ORIGIN = "https://chat.example"


def test_browsers_are_let_in_only_from_listed_origins(deployment, tmp_path):
    def preflight(url, origin, method="POST"):
        asking = {"Access-Control-Request-Method": method, "Access-Control-Request-Headers": "authorization"}
        response = Api(url, None).request("OPTIONS", "/conversations/c/preload", headers=asking | {"Origin": origin})
        return response.headers.get("access-control-allow-origin") if response.is_success else None

    assert preflight(deployment.url, ORIGIN) is None
    with Deployment(tmp_path, deployment.redis_url, workers=0, cors_origins=f"{ORIGIN}, https://b.example") as listing:
        assert {preflight(listing.url, ORIGIN, method) for method in ("POST", "PUT", "PATCH", "DELETE")} == {ORIGIN}
        assert preflight(listing.url, "https://other.example") is None
        refused = Api(listing.url, None).request("GET", "/whoami", headers={"Origin": ORIGIN})
        assert (refused.status_code, refused.headers["access-control-allow-origin"]) == (401, ORIGIN)
        exposed = set(refused.headers["access-control-expose-headers"].lower().split(", "))
        assert exposed >= {"etag", "retry-after", "storystate-conversation", "storystate-turn", "storystate-parent"}
