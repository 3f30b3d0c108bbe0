"""Reading a tenant's settings and writing them back."""

import pytest

from storystate.storage.tenancy.url_secrets import hide, restore
from tests.chat.frontend import ask
from tests.harness.clients import ok, problem


def test_a_stale_change_is_refused(operator, author):
    route = f"/tenants/{author.tenant}"
    seen = {"If-Match": operator.get(route).headers["ETag"]}
    first = operator.patch(route, {"models": ["small"]}, headers=seen)
    assert "has changed" in problem(operator.patch(route, {"models": None}, headers=seen), 412)
    now = operator.get(route)
    assert (ok(now)["models"], now.headers["ETag"]) == (["small"], first.headers["ETag"])


def test_a_urls_credentials_are_hidden_and_survive_being_written_back(operator, author, provider):
    route, url = f"/tenants/{author.tenant}", provider.url.replace("//", "//ann:hunter2@")
    saved = operator.patch(route, {"provider": {"url": url}, "moderation": {"url": f"{provider.url}?key=hunter2"}})
    assert ["hunter2" in each.text for each in (saved, operator.get(route))] == [False, False]
    shown = ok(saved)["provider"]["url"]
    ok(operator.patch(route, {"provider": {"url": shown, "model": "small"}, "moderation": None}))
    provider.script("Hello.")
    ask(author.chat(), "Hi.")
    assert provider.keys[-1] == "Basic YW5uOmh1bnRlcjI="
    moved = {"provider": {"url": shown.replace("127.0.0.1", "localhost")}}
    assert "Give the URL in full" in problem(operator.patch(route, moved), 422)


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("https://m.example/v1/a@b?api-version=1&to=a@b", "https://m.example/v1/a@b?api-version=1&to=a@b"),
        ("https://ann:p@ss@m.example:8/v1", "https://***@m.example:8/v1"),
        ("http://m.example?API-Key=a//b@c&v=1&sig=x&sig=y", "http://m.example?API-Key=***&v=1&sig=***&sig=***"),
    ],
)
def test_what_is_hidden_comes_back_in_an_edited_url(url, shown):
    assert hide(url) == shown
    assert restore(f"{shown}#edited", url) == f"{url}#edited"
