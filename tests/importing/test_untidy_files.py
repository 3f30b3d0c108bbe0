"""Files as people and their programs leave them. Each reads like the tidy one, or the answer names the cause."""

import gzip
import json
from base64 import urlsafe_b64encode

import pytest

from storystate_workers.engine.texts import Unreadable, read_text
from tests.harness.clients import ok, problem
from tests.importing.files import Verbatim, card, paths, picture, send, text_of, zipped


def test_a_folder_that_was_given_an_icon_on_a_mac(author):
    assert paths(send(author, zipped({"Odile/config.json": "{}", "Odile/Icon\r": ""}))) == ["config.json"]


def test_a_zip_without_a_character_is_told_what_it_has(author):
    assert problem(send(author, zipped({"config.json.txt": "{}"})), 422).endswith("It has config.json.txt.")


@pytest.mark.parametrize(
    ("path", "meant"),
    [("Instructions.md", "instructions.md"), ("instructions.md.txt", "instructions.md"), ("Avatar.PNG", "avatar.png")],
)
def test_a_file_whose_name_is_nearly_right(author, path, meant):
    files = {"config.json": "{}", path: "Be kind."}
    assert ok(send(author, zipped(files)))["notes"] == [f"{path}: The file is not used. Name it exactly {meant}."]
    assert ok(send(author, zipped(files | {meant: "Be kind."})))["notes"] == []


@pytest.mark.parametrize("path", ["assets\\icon.png", "assets/cafe\u0301.png"])
def test_an_asset_is_found_under_the_name_that_its_system_gave_it(author, path):
    icon = {"type": "icon", "name": "main", "uri": f"embeded://{path}", "ext": "png"}
    assert ok(send(author, zipped({"card.json": json.dumps(card(3, assets=[icon])), path: picture()})))["notes"] == []
    assert author.get("/characters/odile/avatar").content == picture()


def test_a_png_whose_card_has_changed_on_the_way(author):
    whole = picture(chara=card())
    assert ok(send(author, whole))["notes"] == []
    assert "may be damaged" in ok(send(author, whole.replace(b"IGtlZXBz", b"IGtZZXBz")))["notes"][0]


def test_a_png_whose_card_is_in_another_encoding(author):
    written = json.dumps(card(description="Who?????? Me>>>>>>"))
    ok(send(author, picture(chara=Verbatim(urlsafe_b64encode(written.encode()).decode()))))
    assert text_of(author, "instructions.md").endswith("Who?????? Me>>>>>>\n")
    assert "is not base64" in problem(send(author, picture(chara=Verbatim(written))), 422)


def test_a_nul_in_a_card_leaves_its_files_readable(author):
    book = {"entries": [{"keys": ["bell"], "content": "It sank.\0"}]}
    assert ok(send(author, card(description="Keeps an inn.\0", character_book=book)))["diagnostics"] == []
    assert text_of(author, "instructions.md").endswith("Keeps an inn.\n")


def test_a_notes_role_in_capitals(author):
    extensions = {"depth_prompt": {"prompt": "It rains.", "role": " User"}}
    assert ok(send(author, card(extensions=extensions)))["config"]["notes"][0]["role"] == "user"


def test_a_book_whose_keys_have_an_unknown_name(author):
    notes = ok(send(author, {"entries": [{"tags": ["bell"], "content": "It sank."}]}))["notes"]
    assert "No entry has `keys` or is `constant`" in notes[0]


def test_the_lore_tool_sees_no_decorator_no_comment_and_no_barred_entry(author):
    contents = ["@@depth 1\n\n@@role user\nIt sank.{{//}}A secret.{{///}}", "@@Dont_Activate\nA lie."]
    ok(send(author, {"entries": [{"key": "/a,b/, bell", "content": content} for content in contents]}))
    assert text_of(author, ".lorebook.txt") == "## /a,b/\nKeywords: /a,b/, bell\nIt sank.\n"


def test_a_narrators_line_is_not_the_characters(author):
    chat = author.chat()
    ok(chat.post("/import", {"mes": "It rains.", "is_system": False, "extra": {"type": "narrator"}}))
    assert [message["role"] for message in chat.all("/messages", "messages")] == ["system"]


@pytest.mark.parametrize(
    ("content", "severity", "words"),
    [
        (zipped({"xl/workbook.xml": ""}), "error", "Save the sheet as CSV"),
        (b'{"errors": [], "wares": [{"name": "Oil"}]}', "warning", "only the first array"),
        (b'{"name": "Oil"}\r\n{"name": "Rope"}\r\n', "error", "JSON Lines"),
        (gzip.compress(b'[{"name": "Oil"}]', mtime=0), "error", "gzip"),
    ],
    ids=["a workbook", "an empty array first", "a record on each line", "compressed"],
)
def test_data_that_gives_no_records(author, content, severity, words):
    config = {"agents": [{"id": "char.wares", "implementation": "studio.agent-db", "contextFile": ".wares"}]}
    (found,) = ok(send(author, zipped({"config.json": json.dumps(config), ".wares": content})))["diagnostics"]
    assert (found["severity"], words in found["message"]) == (severity, True)


def test_a_byte_order_mark_does_not_shift_where_a_wrong_byte_is_said_to_be():
    with pytest.raises(Unreadable, match=r"line 2, is not UTF-8 \(byte 0xe9\)"):
        read_text("notes.md", b"\xef\xbb\xbfUn\n\xe9t\xe9")
