"""The character's own files, in the extension of an exported card."""

from storystate_workers.engine.config import ACKNOWLEDGED_KEY
from tests.harness.clients import ok
from tests.importing.files import card, paths, send
from tests.importing.test_archives import PROJECT


def test_the_authors_trust_in_custom_code_does_not_leave_with_the_card(author):
    author.character("my.hello", name="odile", files=PROJECT)
    assert ACKNOWLEDGED_KEY in ok(author.post("/characters/odile/acknowledge"))["config"]
    carried = ok(author.get("/characters/odile/export", format="json"))["data"]["extensions"]["storystate"]
    assert ACKNOWLEDGED_KEY not in carried["files"]["config.json"]


def test_a_card_brings_no_file_that_a_zip_would_not(author):
    files = {"config.json": "{}", "notes.md": "Kept.", ".env": "KEY=1", "conversation_01.json": "{}"}
    answer = send(author, card(extensions={"storystate": {"files": files, "digests": {}}}))
    assert paths(answer) == ["card.json", "config.json", "instructions.md", "notes.md"]
