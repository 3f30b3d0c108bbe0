"""What every view gets from the shell: retries, word of an outage, a guard for unsaved work, and plain errors."""

import pytest
from playwright.sync_api import expect

from tests.harness.clients import MEMORY, ok
from tests.harness.processes import ADMIN_KEY

pytestmark = pytest.mark.long

AWAY = {"status": 503, "json": {"detail": "Redis is away.", "outcome": "unknown"}}


def test_a_write_is_sent_again_under_its_first_key_until_it_is_answered(console, page, author):
    chat, keys = author.chat(MEMORY), []
    answers = [lambda route: route.fulfill(**AWAY), lambda route: route.abort()]

    def spoil_two_answers(route):
        keys.append(route.request.headers["idempotency-key"])
        response = route.fetch()
        answers.pop(0)(route) if answers else route.fulfill(response=response)

    console.playtest(chat)
    page.route("**/commands", spoil_two_answers)
    run = """async (id) => (await import("/console/lib/api.js"))
        .post(`/conversations/${id}/commands`, { script: "help" }).then(() => "done", (error) => error.message)"""
    assert "cannot be reached" in page.evaluate(run, chat.id)
    assert [page.evaluate(run, chat.id), page.evaluate(run, chat.id)] == ["done", "done"]
    assert keys[0] == keys[1] == keys[2] != keys[3]


def test_a_page_opened_in_an_outage_recovers_and_one_whose_api_hangs_says_so(console, page):
    page.route("**/v1/**", lambda route: route.fulfill(**AWAY))
    console.open("operations", key=ADMIN_KEY)
    expect(page.get_by_text("Redis is away.")).to_be_visible()
    page.unroute("**/v1/**")
    expect(page.get_by_role("group", name="Workers")).to_be_visible()

    hung = []
    page.route("**/readyz", lambda route: hung.append(route))
    expect(page.get_by_role("alert")).to_contain_text("is not answering. This page may be out of date since")
    for route in hung:
        route.abort()
    page.unroute("**/readyz")
    expect(page.get_by_role("alert")).to_have_count(0)


def test_typed_text_is_dropped_only_after_a_question_and_its_faults_are_put_plainly(console, page):
    console.open("tenants", key=ADMIN_KEY)
    console.click("New tenant")
    dialog = console.dialog("New tenant")
    console.enter(dialog, id="x" * 201)
    console.click("Create")
    expect(dialog.get_by_role("alert")).to_have_text("Id must have at most 200 characters.")
    for leave in (lambda: page.keyboard.press("Escape"), lambda: page.evaluate("location.hash = '#/keys'")):
        leave()
        console.click("Cancel", console.dialog("Unsaved changes"))
        expect(dialog.get_by_label("Id")).to_have_value("x" * 201)
    expect(page).to_have_url(f"{console.url}/console#/tenants")
    page.evaluate("location.hash = '#/keys'")
    console.click("Leave")
    expect(page.get_by_role("heading", level=1)).to_have_text("Keys")
    expect(dialog).to_have_count(0)


def test_signing_out_reaches_other_tabs_and_falls_back_to_no_remembered_key(console, page, author):
    console.open("keys")
    page.evaluate("key => localStorage.setItem('storystate.key', key)", ADMIN_KEY)
    other = page.context.new_page()
    other.goto(f"{console.url}/console#/keys?key={author.key}")
    expect(other.get_by_role("heading", level=1)).to_have_text("Keys")
    console.click("Sign out")
    for tab in (page, other):
        expect(console.button("Sign in", tab)).to_be_visible()


def test_a_tab_whose_key_is_revoked_says_so_and_asks_no_more(console, page, author):
    chat, issued = author.chat(MEMORY), ok(author.post("/keys", {"role": "author"}))
    console.key = issued["key"]
    console.playtest(chat)
    ok(author.delete(f"/keys/{issued['id']}"))
    expect(console.button("Sign in again")).to_be_visible()
    # What was sent before the refusal has arrived by the next check of the connection.
    page.wait_for_event("request", lambda request: request.url.endswith("/readyz"))
    asked = []
    page.on("request", lambda request: asked.append(request.url))
    for _ in range(2):
        page.wait_for_event("request", lambda request: request.url.endswith("/readyz"))
    assert [url for url in asked if "/v1/" in url] == []
