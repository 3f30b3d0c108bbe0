"""The example site as `make site` starts it. Each test is a new visitor."""

import io
import re
import sys
import threading
from contextlib import ExitStack

import httpx
import psutil
import pytest
from PIL import Image
from playwright.sync_api import expect

from tests.console.conftest import browser  # noqa: F401
from tests.console.driver import MARKUP
from tests.harness.clients import STATS, Api, Author, Chat, Operator, ok, tool_call
from tests.harness.moderation import BAD, Moderation
from tests.harness.processes import ADMIN_KEY, PATIENCE, Process, environment, has_ended, wait_until
from tests.harness.provider import Refuse, Say, Steps, calling, delta

pytestmark = pytest.mark.long

TENANT = "chat-site"
DESKTOP = {"viewport": {"width": 1280, "height": 800}}
PHONE = {"viewport": {"width": 360, "height": 700}, "is_mobile": True, "has_touch": True}


class Site(Process):
    def __init__(self, folder):
        (log := folder / "site.log").write_text("")
        command = [sys.executable, "examples/chat-site/start.py", "--port", "0", "--api-port", "0"]
        super().__init__(command, log, environment(data_dir=folder / "data", admin_key=ADMIN_KEY))

    def __enter__(self):
        wait_until(lambda: "The site is at" in self.output() or self.popen.poll() is not None, "the site")
        assert self.popen.poll() is None, self.output()
        self.url = re.search(r"The site is at (\S+)", self.output())[1]
        self.api, self.key = re.search(r"(\S+)/console\S*key=(\S+)", self.output()).groups()
        return self

    def __exit__(self, *_):
        children = psutil.Process(self.pid).children(recursive=True)
        self.stop()
        assert all(map(has_ended, children))


class Visitor:
    def __init__(self, page, site):
        self.page, self.site, self.faults = page, site, []
        self.box, self.texts = page.get_by_label("Message", exact=True), page.locator(".messages .text")
        self.notice, self.dialog = page.get_by_role("alert"), page.get_by_role("dialog")
        page.set_default_timeout(PATIENCE * 1000)
        page.on("pageerror", lambda error: self.faults.append(error.stack))
        page.on("console", lambda said: "Content Security Policy" in said.text and self.faults.append(said.text))
        page.goto(site.url)

    def button(self, name):
        return self.page.get_by_role("button", name=name, exact=True).last

    def click(self, name):
        self.button(name).click()

    def begin(self, character="Odile", name="Tam"):
        self.page.locator(".card", has_text=character).click()
        self.page.get_by_label("Your name").fill(name)
        self.click("Begin the story")
        expect(self.box).to_be_visible()
        return self

    def say(self, text):
        self.box.fill(text)
        self.click("Send")

    def reads(self, *texts):
        """The messages after the greeting, once no reply is being written."""
        expect(self.texts).to_have_text([re.compile("."), *texts])
        expect(self.button("Send")).to_be_visible()

    def has_gold(self, amount):
        expect(self.page.locator(".tile:visible", has_text="gold")).to_have_text(f"gold {amount}")

    def chat(self):
        return Chat(self.site.api, self.site.key, self.page.url.partition("#")[2], None)

    def user(self):
        return ok(self.chat().get())["user"]


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with Site(tmp_path_factory.mktemp("site")) as running:
        yield running


@pytest.fixture
def operator(site):
    operator = Operator(site.api)
    yield operator
    ok(operator.patch(f"/tenants/{TENANT}", {"provider": None, "moderation": None}))


@pytest.fixture
def author(site):
    return Author(site.api, site.key, TENANT)


@pytest.fixture
def visit(browser, site):  # noqa: F811
    def visit(device=DESKTOP):
        visitors.append(Visitor(contexts.enter_context(browser.new_context(**device)).new_page(), site))
        return visitors[-1]

    visitors = []
    with ExitStack() as contexts:
        yield visit
    assert [fault for visitor in visitors for fault in visitor.faults] == []


def charging(gold, text):
    return calling(tool_call("delta_stat", name="gold", delta=-gold, reason="a bed")), text


def held(text):
    """A reply that never ends."""
    return Steps(delta(content=text), threading.Event())


@pytest.mark.parametrize("device", [DESKTOP, PHONE], ids=["desktop", "phone"])
def test_greetings_replies_and_swipes_keep_their_stats_across_a_reload(visit, provider, device):
    tam = visit(device).begin()
    expect(tam.texts).to_contain_text(["You cut that fine, Tam."])
    tam.click("Next version")
    expect(tam.texts).to_contain_text(["Do you play?"])
    long_word = "No" + "o" * 200
    provider.script(*charging(5, "*She nods.* Five."), long_word)
    tam.say("A room.")
    tam.reads("A room.", "She nods. Five.")
    expect(tam.texts.last.locator("em")).to_have_text("She nods.")
    tam.has_gold(45)
    tam.click("Regenerate")
    tam.reads("A room.", long_word)
    tam.has_gold(50)
    assert tam.page.locator(".scroll").evaluate("e => e.scrollWidth <= e.clientWidth && e.clientWidth <= innerWidth")
    expect(tam.button("Send")).to_be_in_viewport(ratio=1)
    tam.click("Previous version")
    tam.has_gold(45)

    tam.page.reload()
    tam.reads("A room.", "She nods. Five.")
    expect(tam.page.locator(".count")).to_have_text(["2 / 2", "1 / 2"])
    tam.has_gold(45)
    tam.click("Next version")
    tam.reads("A room.", long_word)


def test_stop_keeps_what_was_written_or_else_gives_the_message_back(visit, provider):
    tam = visit().begin()
    provider.script(held(""), held("Once upon"), "The end.")
    tam.say("A tale.")
    wait_until(lambda: provider.open_requests)
    tam.click("Stop")
    expect(tam.box).to_have_value("A tale.")
    tam.click("Send")
    expect(tam.texts.last).to_have_text("Once upon")
    tam.click("Stop")
    tam.reads("A tale.", "Once upon")
    expect(tam.box).to_have_value("")
    tam.say("Go on.")
    tam.reads("A tale.", "Once upon", "Go on.", "The end.")


def test_an_edit_reaches_the_model_and_a_message_sent_again_leaves_the_old_branch(visit, provider):
    tam = visit().begin()
    provider.script("One.", "Two.", "Other.")
    tam.say("First.")
    tam.reads("First.", "One.")
    tam.click("Edit")
    tam.dialog.get_by_label("Text").fill("Uno.")
    tam.click("Save")
    tam.reads("First.", "Uno.")
    tam.say("Second.")
    tam.reads("First.", "Uno.", "Second.", "Two.")
    assert {"role": "assistant", "content": "Uno."} in provider.requests[-1]["messages"]
    tam.page.locator(".user").first.get_by_label("Edit").click()
    tam.dialog.get_by_label("Text").fill("Instead.")
    tam.click("Send again")
    tam.reads("Instead.", "Other.")
    tam.click("Previous version")
    tam.reads("First.", "Uno.", "Second.", "Two.")


def test_a_long_chat_shows_its_end_and_then_earlier_messages(visit):
    tam = visit().begin()
    said = [{"role": "user", "content": f"Line {number}"} for number in range(70)]
    ok(tam.chat().post("/messages", {"turn": "many", "messages": said}))
    expect(tam.texts).to_have_count(60)
    expect(tam.texts.last).to_be_in_viewport()
    tam.click("Earlier messages")
    expect(tam.texts).to_have_count(71)


def test_on_a_phone_chats_are_listed_by_recency_renamed_and_deleted(visit, author):
    tam = visit(PHONE).begin()
    user, titles = tam.user(), tam.page.locator("nav li strong")
    tam.click("Your chats")
    tam.page.get_by_role("link", name="New story").click()
    tam.begin("Sunken Vault").click("Your chats")
    expect(titles).to_have_text(["The Sunken Vault", re.compile("Odile")])
    tam.click("Rename The Sunken Vault")
    tam.dialog.get_by_label("Title").fill("Wet feet")
    tam.click("Save")
    expect(tam.page.get_by_role("heading", level=1)).to_have_text("Wet feet")
    tam.click("Your chats")
    tam.click("Delete Wet feet")
    tam.click("Delete")
    expect(tam.page.locator(".card").first).to_be_visible()
    expect(titles).to_have_text([re.compile("Odile")])
    assert [chat["character"] for chat in author.all("/conversations", "conversations", user=user)] == ["innkeeper"]


def test_the_panel_follows_events_and_changes_the_persona(visit, provider):
    tam = visit(PHONE).begin("Skerry Sound")
    provider.script(calling(tool_call("advance_time", minutes=100, note="waited")), "Night falls.")
    tam.say("I wait.")
    expect(tam.page.get_by_role("status")).to_have_text("Event fired: Dusk")
    tam.reads("I wait.", "Night falls.")
    tam.click("Story state")
    panel = tam.page.get_by_role("complementary")
    expect(panel).to_contain_text(re.compile("3:40 PM.*Find the keeper.*Quay"))
    tam.chat().call("delta_stat", name="shillings", delta=-3, reason="a pickpocket")
    expect(panel).to_contain_text(re.compile("shillings 17.*a pickpocket"))
    tam.click("Change persona")
    tam.dialog.get_by_label("About you").fill("Afraid of gulls.")
    tam.click("Save")
    expect(tam.dialog).to_have_count(0)
    assert ok(tam.chat().get())["persona"] == {"name": "Tam", "description": "Afraid of gulls."}


def test_the_keyboard_is_enough(visit, provider):
    tam = visit()
    keys = tam.page.keyboard
    expect(tam.page.get_by_role("heading", level=1)).to_be_focused()
    for key in ("Tab", "Enter", "T", "Enter"):
        keys.press(key)
    expect(tam.box).to_be_focused()
    provider.script("One.", held("Tw"))
    for key in ("a", "Shift+Enter", "b", "Enter"):
        keys.press(key)
    tam.reads("a\nb", "One.")
    assert tam.texts.nth(1).inner_text() == "a\nb"
    for key in ("Shift+Tab", "Shift+Tab", "Enter"):
        keys.press(key)
    expect(tam.texts.last).to_have_text("Tw")
    keys.press("Escape")
    tam.reads("a\nb", "Tw")
    tam.button("Previous version").press("Enter")
    tam.reads("a\nb", "One.")
    expect(tam.button("Previous version")).to_be_focused()


def test_text_from_cards_users_and_models_stays_text(visit, author, provider):
    config = {"name": f"X{MARKUP}", "greetings": [MARKUP], "tags": [MARKUP], "creator_notes": f"*{MARKUP}*"}
    ok(author.put("/characters/odd %23%3F", {"config": config | {"agents": [{"id": STATS, "public": True}]}}))
    Image.new("RGB", (3, 3)).save(picture := io.BytesIO(), "PNG")
    ok(author.put("/characters/odd %23%3F/files/avatar.png", content=picture.getvalue()))
    tam = visit()
    card = tam.page.locator(".card", has_text="X<img")
    expect(card.locator("strong, .blurb, .tags")).to_have_text([f"X{MARKUP}", MARKUP, MARKUP])
    expect(card.locator("img")).to_have_js_property("naturalWidth", 3)
    provider.script(calling(tool_call("set_stat", name=MARKUP, value=1, reason=MARKUP)), f"**{MARKUP}**")
    tam.begin("X<img", name=MARKUP).say(MARKUP)
    tam.reads(MARKUP, MARKUP)
    for place in ("h1", "nav li small", ".tiles", ".change small", ".persona"):
        expect(tam.page.locator(place)).to_contain_text(MARKUP)
    expect(tam.page.locator("img[src=x], b:text-is('bold')")).to_have_count(0)


def test_without_a_provider_the_terminal_and_the_page_say_how_to_set_one(visit, site):
    assert "STORYSTATE_MODEL_URL=" in site.output()
    tam = visit().begin()
    tam.say("Hello?")
    expect(tam.notice).to_contain_text("STORYSTATE_MODEL_URL")
    tam.page.reload()
    expect(tam.box).to_have_value("Hello?")


def test_failures_and_limits_get_plain_words_and_lose_no_text(visit, site, author, provider):
    def refused(words):
        tam.click("Send")
        expect(tam.notice).to_contain_text(words)
        expect(tam.box).to_have_value("A room.")
        tam.reads()

    tam = visit().begin()
    tam.box.fill("A room.")
    provider.script(Refuse(400), Steps(delta(content="Half a"), {"error": {"message": "Gone."}}))
    refused("The model gave no reply")
    refused("The model gave no reply")
    ok(author.patch(f"/users/{tam.user()}", {"limits": {"replies_per_minute": 1}}))
    refused("too fast")
    limits = {"replies_per_minute": None, "model_tokens_per_day": 1, "conversations": 1}
    ok(author.patch(f"/users/{tam.user()}", {"limits": limits}))
    refused("Today's allowance")

    tam.page.route(f"{site.api}/**", lambda route: route.abort())
    refused("cannot be reached")
    tam.click("Edit")
    tam.dialog.get_by_label("Text").fill("Reworded.")
    tam.click("Save")
    expect(tam.dialog).to_contain_text("cannot be reached")
    expect(tam.dialog.get_by_label("Text")).to_have_value("Reworded.")
    tam.page.goto(site.url)
    expect(tam.notice).to_contain_text("cannot be reached")
    tam.page.unroute_all()
    tam.click("Try again")
    tam.page.locator(".card").first.click()
    tam.click("Begin the story")
    expect(tam.notice).to_contain_text("Delete a chat")


def test_moderation_gives_the_message_back_and_withdraws_a_reply(visit, operator, author, provider):
    with Moderation(operator, author):
        tam = visit().begin()
        tam.say(BAD)
        expect(tam.notice).to_contain_text("content rules")
        expect(tam.box).to_have_value(BAD)
        provider.script(Say("The road climbs. " * 40 + BAD))
        tam.say("Go on.")
        expect(tam.notice).to_contain_text("withdrawn")
        expect(tam.box).to_have_value("Go on.")
        tam.reads()


def test_a_token_that_ends_is_renewed_unnoticed(visit, author, provider):
    tam = visit().begin()
    provider.script(*charging(5, "Five."))
    ok(author.delete(f"/users/{tam.user()}/tokens"))
    tam.say("A room.")
    tam.reads("A room.", "Five.")
    ok(author.delete(f"/users/{tam.user()}/tokens"))
    tam.chat().call("delta_stat", name="gold", delta=1)
    tam.has_gold(46)
    expect(tam.notice).to_have_count(0)


def test_a_visitor_cannot_become_another(visit, site):
    tam = visit().begin()
    stranger = visit()
    stranger.page.goto(tam.page.url)
    expect(stranger.notice).to_contain_text("no longer here")
    assert httpx.post(f"{site.url}/token").status_code == 401
    claimed = httpx.post(f"{site.url}/token", json={"user": tam.user()}, headers={"Cookie": f"guest={tam.user()}"})
    assert ok(Api(site.api, ok(claimed)["token"]).get("/whoami"))["user"] != tam.user()


def test_a_second_start_keeps_tokens_and_edited_characters(tmp_path):
    with Site(tmp_path) as first, httpx.Client(base_url=first.url) as guest:
        guest.get("/")
        token = ok(guest.post("/token"))["token"]
        ok(Api(first.api, first.key).put("/characters/innkeeper", {"config": {"name": "Edited", "agents": []}}))
    with Site(tmp_path) as second:
        assert ok(Api(second.api, token).get("/characters/innkeeper/profile"))["name"] == "Edited"
