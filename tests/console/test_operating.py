"""The screens of an operator, and an author's view of usage."""

import re
from datetime import UTC, datetime, timedelta

import pytest
from playwright.sync_api import expect

from tests.harness.clients import MEMORY, ok, problem
from tests.harness.processes import ADMIN_KEY, wait_until
from tests.hosting.playing import say

pytestmark = pytest.mark.long


@pytest.fixture
def tenant(operator, author):
    """Reads the tenant, after making any change that is given."""
    return lambda **change: ok(operator.patch(f"/tenants/{author.tenant}", change))


def fits_a_phone(page):
    page.set_viewport_size({"width": 360, "height": 800})
    page.wait_for_function("() => [...document.querySelectorAll('html, main')].every(e => e.scrollWidth <= 360)")


@pytest.mark.usefixtures("charts")
def test_operations_shows_who_is_refused_for_what_and_draws_the_traffic(console, page, operator, author):
    chat = author.chat()
    operator.limit(author, stored_bytes=1)
    problem(chat.post("/messages", {"messages": [{"role": "user", "content": "Hello."}]}), 413)
    console.open("operations", key=ADMIN_KEY)
    refused = page.get_by_role("region", name="Refusals").get_by_role("row", name=author.tenant)
    expect(refused.get_by_role("cell")).to_have_text(["Stored bytes", author.tenant, "1"])
    expect(page.get_by_role("note").filter(has_text=author.tenant)).to_contain_text("has reached its limit")
    memory = page.get_by_role("region", name="Memory by tenant").get_by_role("row", name=author.tenant)
    expect(memory.locator(".meter")).to_contain_text(["of 1 B", *["of 32 MiB"] * 3])
    expect(page.get_by_role("group", name="In the archive")).to_contain_text("0 failed")
    addresses = [node["address"] for node in ok(operator.get("/ops/summary"))["redis_nodes"]]
    expect(page.get_by_role("region", name="Redis nodes").locator("td:first-child")).to_have_text(addresses)
    traffic = page.get_by_role("region", name="Traffic")
    expect(traffic.locator("canvas")).to_be_visible()
    traffic.locator("summary").press("Enter")
    expect(traffic.locator("details tbody tr")).to_have_count(29)
    fits_a_phone(page)

    refused.get_by_role("link").press("Enter")
    expect(page.get_by_role("region", name="Limits").locator("meter")).to_have_count(6)
    expect(page.locator(".use", has_text="1 refused")).to_contain_text("of 1 B")


def test_the_provider_form_drops_no_key_and_undoes_no_other_change(console, page, author, tenant):
    url = "https://ann:hunter2@models.example/v1?api-key=hunter2"
    tenant(provider={"url": url, "key": "first", "context_tokens": 9000})
    console.open("tenants", author.tenant, key=ADMIN_KEY)
    card = page.get_by_role("region", name="Model provider")
    shown = "https://***@models.example/v1?api-key=***"
    expect(card.get_by_label("Provider URL")).to_have_value(shown)
    for typed, key, complaint in [
        ("https://other.example/v1", "", "Enter the key again"),
        ("", "", "the saved key goes too"),
        ("", "second", "Enter the URL"),
        ("other.example", "second", "Provider URL must begin with http:// or https://"),
    ]:
        console.enter(card, url=typed, key=key)
        console.click("Save provider")
        expect(card.get_by_role("alert")).to_contain_text(complaint)

    tenant(models=["small"])
    console.enter(card, url=shown, model="small")
    page.keyboard.press("Enter")
    expect(card.get_by_label("Allowed models")).to_have_value("small")
    assert tenant()["provider"] == {"url": shown, "model": "small", "has_key": True, "context_tokens": 9000}

    def overtake(route):
        if route.request.method == "PATCH":
            tenant(models=["small", "medium"])
        route.continue_()

    page.route(f"**/v1/tenants/{author.tenant}", overtake)
    console.enter(card, allowed="small, large")
    console.click("Save provider")
    console.click("Cancel", console.dialog("Changed elsewhere"))
    expect(card.get_by_role("alert")).to_have_text("Nothing was saved.")
    assert tenant()["models"] == ["small", "medium"]


def test_the_provider_form_sets_and_unsets_what_its_models_need(console, page, author, tenant):
    console.open("tenants", author.tenant, key=ADMIN_KEY)
    card, url = page.get_by_role("region", name="Model provider"), "https://models.example/v1"
    for fields, complaint in [
        ({"tracking": "after", "one_system_message": "false"}, "Enter the URL of the provider"),
        ({"url": url, "context_tokens": "8k"}, "Context window must be a whole number."),
        ({"context_tokens": "8"}, "Context window must be at least 256."),
    ]:
        console.enter(card, **fields)
        console.click("Save provider")
        expect(card.get_by_role("alert")).to_contain_text(complaint)
    console.enter(card, context_tokens="8,192")
    console.click("Save provider")
    expect(card.get_by_label("Context window")).to_have_value("8192")
    expect(card.get_by_label("System messages")).to_have_value("false")
    plain = {"url": url, "model": None, "has_key": False}
    assert tenant()["provider"] == plain | {"context_tokens": 8192, "tracking": "after", "one_system_message": False}

    console.enter(card, context_tokens="", tracking="", one_system_message="")
    console.click("Save provider")
    wait_until(lambda: tenant()["provider"] == plain)


def test_every_limit_is_explained_and_limits_and_moderation_are_set(console, page, author, tenant):
    console.open("tenants", author.tenant, key=ADMIN_KEY)
    limits = page.get_by_role("region", name="Limits")
    expect(limits.locator(".field:has(small) input")).to_have_count(len(tenant()["limits"]))
    console.enter(limits, stored_bytes="2 GiB", json_depth="2")
    page.keyboard.press("Enter")
    expect(limits.get_by_role("alert")).to_have_text("JSON depth must be at least 8.")
    expect(limits.get_by_label("JSON depth")).to_be_focused()
    console.enter(limits, json_depth="")
    page.keyboard.press("Enter")
    expect(limits.get_by_label("JSON depth")).to_have_value("64")
    assert tenant()["limits"]["stored_bytes"] == 2**31
    expect(limits.get_by_label("Queued bytes")).to_have_value("512 MiB")

    moderation = page.get_by_role("region", name="Moderation")
    console.enter(moderation, url="https://checks.example/v1", key="secret", on_error="allow")
    page.get_by_role("link", name="Operations").click()
    console.click("Cancel", console.dialog("Unsaved changes"))
    console.click("Save moderation")
    expect(moderation).to_contain_text("A key is saved")
    assert tenant()["moderation"]["on_error"] == "allow"
    fits_a_phone(page)


def test_a_named_key_is_shown_although_the_list_cannot_be_read_again(console, page, author):
    console.open("keys")
    console.click("New key")
    page.route("**/v1/keys?*", lambda route: route.abort())
    console.submit("New key", name="The site", lifetime="In 1 day")
    expect(console.dialog("Your new player key").get_by_label("Key")).to_have_value(re.compile("^ss_"))
    page.keyboard.press("Escape")
    expect(page.get_by_role("alert")).to_contain_text("This is out of date.")
    page.unroute("**/v1/keys?*")
    expect(page.get_by_role("row", name="The site")).to_contain_text("Soon")
    (made,) = (key for key in author.all("/keys", "keys") if key["name"])
    assert timedelta(hours=23) < datetime.fromisoformat(made["expires"]) - datetime.now(UTC) <= timedelta(days=1)
    fits_a_phone(page)


@pytest.mark.usefixtures("charts")
@pytest.mark.parametrize("is_operator", [False, True])
def test_usage_is_charted_saved_as_text_cells_and_limited_by_user(console, page, author, provider, is_operator):
    character = author.character(name="wren")
    provider.script("Hi.", "Hi.", "Hi.")
    for user in ("ann", "ann", '=1+"1"'):
        ok(say(author.conversation(character, user=user)))
    if is_operator:
        console.open("tenants", author.tenant, key=ADMIN_KEY)
        page.get_by_role("link", name="Usage and users' limits").click()
        expect(page.get_by_role("heading", level=1)).to_have_text(f"Usage of {author.tenant}")
    else:
        console.open("usage")
    expect(page.locator("canvas")).to_be_visible()
    with page.expect_download() as saved:
        console.click("Download CSV")
    assert saved.value.path().read_text("utf-8-sig").splitlines()[1:] == ['"ann",2,200,20,0', '"\'=1+""1""",1,100,10,0']

    page.locator("summary").press("Enter")
    prompt_tokens_today = page.locator("details tbody td").nth(1)
    expect(prompt_tokens_today).to_have_text("300")
    console.click("Chart of ann")
    expect(prompt_tokens_today).to_have_text("200")

    ok(author.patch("/users/ann", {"limits": {"conversations": 9}}))
    console.button("Limits of ann").press("Enter")
    expect(console.dialog("Limits of ann").get_by_label("Conversations")).to_have_value("9")
    console.submit("Limits of ann", replies_per_minute="5")
    assert ok(author.get("/users/ann"))["limits"] == {"replies_per_minute": 5, "conversations": 9}

    console.enter(page, by="character")
    console.click("Chart of wren")
    expect(page.get_by_role("heading", name="Tokens a day: wren")).to_be_visible()
    expect(prompt_tokens_today).to_have_text("300")
    fits_a_phone(page)


def test_the_list_of_characters_takes_one_request_so_a_low_rate_limit_allows_it(console, page, operator, author):
    for number in range(8):
        author.character(MEMORY, name=f"extra-{number}")
    ok(author.put("/characters/wren", {"config": {"name": "Wren Ash", "agents": []}}))
    assert ok(author.get("/characters", limit=1))["characters"] == [{"id": "extra-0"}]
    operator.limit(author, requests_per_second=1)
    asked = set()
    page.on("request", lambda request: "/v1/characters" in request.url and asked.add(request.url))
    console.open("characters")
    expect(page.get_by_role("link", name="Wren Ash")).to_contain_text("No agents")
    expect(page.get_by_role("link", name="extra-")).to_have_count(8)
    assert len(asked) == 1


def test_without_the_chart_library_the_figures_are_in_a_table(console, page):
    page.route("**/console/uplot/**", lambda route: route.fulfill(status=404))
    console.open("usage")
    expect(page.get_by_text("python -m storystate.console.install_charts")).to_be_visible()
    page.locator("summary").press("Enter")
    expect(page.get_by_role("row")).to_have_count(31)
