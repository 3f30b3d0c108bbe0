"""What a person does in the console, in a few words each."""

from urllib.parse import quote

from playwright.sync_api import expect

from tests.harness.processes import PATIENCE

LAUNCH_OPTIONS = {
    "args": [
        *("--disable-gpu", "--disable-quic", "--no-first-run"),
        *("--disable-background-networking", "--disable-component-update", "--disable-sync"),
    ]
}
MARKUP = "<img src=x onerror=alert(1)><b>bold</b>"


class Console:
    def __init__(self, page, url, key):
        self.page, self.url, self.key = page, url, key
        self.faults = []
        page.set_default_timeout(PATIENCE * 1000)
        page.on("pageerror", lambda error: self.faults.append(error.stack))
        page.on("console", self._note_breach)

    def open(self, *segments, key=None):
        place = "/".join(quote(segment, safe="") for segment in segments)
        self.page.goto(f"{self.url}/console#/{place}?key={key or self.key}")

    def playtest(self, chat):
        self.open("characters", chat.character, "playtest", chat.id)
        expect(self.page.get_by_label("Message", exact=True)).to_be_focused()

    def store_panel(self, chat):
        self.playtest(chat)
        self.click("Agents")
        return self.dialog("Agent stores")

    def close(self, dialog):
        self.click("Close", dialog)
        expect(dialog).to_have_count(0)

    def without_monaco(self):
        self.page.route("**/console/monaco/**", lambda route: route.fulfill(status=404))

    def dialog(self, name):
        return self.page.get_by_role("dialog", name=name)

    def button(self, name, within=None):
        return (within or self.page).get_by_role("button", name=name, exact=True)

    def click(self, name, within=None):
        self.button(name, within).click()

    def tab(self, name):
        self.page.get_by_role("link", name=name, exact=True).click()
        expect(self.page.get_by_role("link", name=name, exact=True)).to_have_attribute("aria-current", "page")

    def enter(self, within, **fields):
        """Fills in fields by their names."""
        for name, value in fields.items():
            control = within.locator(f"[name={name}]")
            control.select_option(value) if control.evaluate("e => e.matches('select')") else control.fill(value)

    def submit(self, title, **fields):
        """Completes a dialog's form."""
        dialog = self.dialog(title)
        self.enter(dialog, **fields)
        dialog.locator("[type=submit]").click()
        expect(dialog).to_have_count(0)

    def edit(self, button, within=None, **fields):
        """Opens an inline editor, fills it in and saves it."""
        self.click(button, within)
        editor = self.page.locator(".inline-editor")
        self.enter(editor, **fields)
        self.page.keyboard.press("Control+Enter")
        expect(editor).to_have_count(0)

    def say(self, text):
        box = self.page.get_by_label("Message", exact=True)
        expect(self.button("Send")).to_be_visible()
        box.fill(text)
        box.press("Enter")

    def drop(self, name, content, on=None):
        target = on or self.page.locator("[data-drop-hint]")
        transfer = target.evaluate_handle("() => new DataTransfer()")
        add = "(transfer, [name, bytes]) => transfer.items.add(new File([new Uint8Array(bytes)], name))"
        transfer.evaluate(add, [name, list(content)])
        target.dispatch_event("drop", {"dataTransfer": transfer})

    def glance(self, title):
        return self.page.get_by_role("region", name=f"{title} at a glance")

    def shows_as_text(self, locator):
        expect(locator).to_contain_text(MARKUP)
        expect(self.page.locator("img[src=x], b:text-is('bold')")).to_have_count(0)

    def _note_breach(self, message):
        if "Content Security Policy" in message.text or "Trusted" in message.text:
            self.faults.append(message.text)
