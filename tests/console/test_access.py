import re
from pathlib import Path

from playwright.sync_api import expect

from storystate.local.example import install_example
from tests.console.driver import MARKUP
from tests.harness.clients import MEMORY, Api, ok, problem, unique
from tests.harness.processes import ADMIN_KEY


def test_the_printed_link_opens_the_example_signed_in(console, page, deployment, tmp_path):
    printed = install_example(deployment.url, ADMIN_KEY, tmp_path, Path("examples/innkeeper"))
    requested = []
    page.on("request", lambda request: requested.append(request.url))
    page.goto(next(line for line in printed.splitlines() if "/console#" in line))
    expect(page.get_by_role("heading", level=1)).to_contain_text("Odile")
    expect(console.glance("Stats")).to_contain_text("gold50")
    assert "key=" not in page.url
    assert all(url.startswith(deployment.url) for url in requested)


def test_signing_in_explains_unfit_keys_and_signing_out_forgets_the_key(console, page, author):
    page.goto(f"{console.url}/console")
    for key, reason in [("ss_wrong", "unknown or was revoked"), (author.new_key("player"), "is a player key")]:
        page.get_by_label("Key", exact=True).fill(key)
        console.click("Sign in")
        expect(page.get_by_role("alert")).to_contain_text(reason)
    page.get_by_label("Key", exact=True).fill(f" {author.key} ")
    page.get_by_label("Stay signed in").check()
    console.click("Sign in")
    expect(page.get_by_text("No characters yet")).to_be_visible()
    console.click("Sign out")
    expect(console.button("Sign in")).to_be_visible()
    assert page.evaluate("localStorage.length + sessionStorage.length") == 0


def test_the_operator_manages_a_tenant_its_limits_and_its_keys(console, page, operator):
    name = unique(MARKUP.replace("/", ""))
    console.open("tenants", key=ADMIN_KEY)
    console.click("New tenant")
    console.submit("New tenant", id=name)
    author = Api(console.url, console.dialog("Your new author key").get_by_label("Key").input_value())
    assert ok(author.get("/whoami"))["tenant"] == name
    page.keyboard.press("Escape")

    page.get_by_role("link", name=name).click()
    page.get_by_label("Requests per second", exact=True).fill("750")
    console.click("Save limits")
    expect(page.get_by_role("status")).to_have_text("Saved.")
    assert ok(operator.get(f"/tenants/{name}"))["limits"]["requests_per_second"] == 750

    page.set_viewport_size({"width": 360, "height": 800})
    page.get_by_role("heading", level=1).scroll_into_view_if_needed()
    expect(console.button("Revoke")).to_be_in_viewport(ratio=1)
    console.click("Revoke")
    console.submit("Revoke")
    problem(author.get("/whoami"), 401)
    console.click("Delete tenant")
    console.submit("Delete", typed=name)
    problem(operator.get(f"/tenants/{name}"), 404)


def test_a_monitor_sees_operations_and_nothing_else(console, page, operator, author):
    author.chat(MEMORY)
    console.open("tenants", key=ok(operator.post("/keys", {"role": "monitor"}))["key"])
    expect(page.get_by_role("navigation", name="Sections")).to_have_text("Operations")
    expect(page.get_by_role("group", name="Workers").locator("strong")).to_have_text("1")
    expect(page.get_by_role("group", name="Median latency")).to_contain_text("p99")
    expect(page.get_by_role("group", name="Queue")).to_contain_text("room for 20,000")
    expect(page.get_by_role("group", name="Snapshot lag")).to_contain_text(re.compile(r"\d s[\d,]+ waiting"))
    expect(page.get_by_role("row", name=author.tenant).get_by_role("cell").nth(2)).to_have_text("1")
