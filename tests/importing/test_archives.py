import io
import json
import stat
import struct
import zipfile

import pytest

from tests.harness.clients import MEMORY, ok, problem
from tests.importing.files import paths, send, text_of, zipped

AGENT = "/**\n * @agent my.hello\n * @lib greet\n * @preload true\n */\nexport const onLoad = () => greet();\n"
PROJECT = {
    "agents/hello.js": AGENT,
    "agents/lib/greet.js": 'function greet() { return "Hello"; }\n',
    "instructions.md": "Be kind.\r\n",
    f"{MEMORY}.agent.json": '{"memories": {"home": "Saltmarsh"}}',
}
CONFIG = {"config.json": "{}"}


def link(name):
    entry = zipfile.ZipInfo(name)
    entry.external_attr = (stat.S_IFLNK | 0o777) << 16
    return entry


def test_an_export_works_for_another_tenant_who_must_acknowledge_it_again(operator, author):
    private = {"conversation_01.json": "{}", "conversation_01.my.hello.agent-log.json": "[]"}
    chat = author.chat(MEMORY, "my.hello", files=PROJECT | private)
    chat.command("memory set secret 42")
    assert ok(author.post(f"/characters/{chat.character}/acknowledge"))["unverified"] is False
    exported = author.get(f"/characters/{chat.character}/export")
    assert exported.headers["content-disposition"].endswith(f"{chat.character}.zip")
    with zipfile.ZipFile(io.BytesIO(exported.content)) as archive:
        assert archive.namelist() == sorted([*PROJECT, "config.json"])
        assert {path: archive.read(path).decode() for path in PROJECT} == PROJECT

    other = operator.tenant()
    imported = ok(send(other, exported.content))
    assert (imported["unverified"], imported["config"]) == (True, {"agents": [MEMORY, "my.hello"]})
    assert other.conversation("odile").preload()["context"] == "## Memories\n- home: Saltmarsh\n\nHello"


@pytest.mark.parametrize("enabled", [["my.hello"], []])
def test_code_with_a_syntax_error_cannot_be_exported(author, enabled):
    character = author.character(*enabled, files=PROJECT | {"agents/hello.js": AGENT + "let = = 1;\n"})
    assert "agents/hello.js, line 7" in problem(author.get(f"/characters/{character}/export"), 409)


@pytest.mark.parametrize("folder", ["", "./", "Odile/", "Downloads/Odile (1)/", "Odile\\"])
def test_a_zip_as_people_make_it(author, folder):
    files = {"config.json": "\ufeff{}", "cafe\u0301.md": "Open.", ".menu.json": "[]", "data/config.json": "1"}
    clutter = {"data/": "", ".DS_Store": "", "._config.json": "", ".git/config": "", "conversation_02.json": "{}"}
    clutter[".env.local"] = "KEY=secret"
    wrapped = {folder + path: text for path, text in (files | clutter).items()}
    answer = send(author, zipped(wrapped | {"__MACOSX/Odile/config.json": ""}))
    assert paths(answer) == [".menu.json", "café.md", "config.json", "data/config.json"]


def test_an_import_replaces_every_file(author):
    author.character(name="odile", files={"old.md": "Old."})
    assert paths(send(author, zipped(CONFIG))) == ["config.json"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (zipped(CONFIG | {"../outside.md": ""}), "unsafe path '../outside.md'"),
        (zipped(CONFIG | {"a\\..\\..\\b": ""}), "unsafe path"),
        (zipped(CONFIG | {"/top.md": ""}), "not relative"),
        (zipped(CONFIG | {"C:\\top.md": ""}), "not relative"),
        (zipped(CONFIG | {link("notes.md"): "config.json"}), "is a link"),
        (zipped(CONFIG | {"./config.json": "{}"}), "twice"),
        (zipped(CONFIG | {"a": "", "a/b": ""}), "both a file and the folder"),
        (zipped({"a/config.json": "{}", "b/config.json": "{}"}), "more than one character"),
        (zipped({"notes.md": ""}), "no config.json"),
        (zipped({"config.json": '{"agents": ["studio.nothing"]}'}), "not a built-in"),
        (zipped({"config.json": "{"}), "not valid JSON"),
        (zipped(CONFIG | {"cafe.md": ""}).replace(b"cafe", b"caf\x82"), "not UTF-8"),
        (zipped(CONFIG)[:-30], "cut short"),
        (b"", "not a zip"),
        (b"[1, {}]", "neither"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_archive_is_refused_and_changes_nothing(author, content, cause):
    author.character(name="odile", files={"old.md": "Old."})
    assert cause in problem(send(author, content), 422)
    assert text_of(author, "old.md") == "Old."


@pytest.mark.parametrize(
    ("files", "limit"),
    [
        ({f"{number}.md": "" for number in range(6)}, "character_files"),
        ({"big.md": "0" * 60_000}, "file_bytes"),
        ({f"{number}.md": "0" * 40_000 for number in range(3)}, "character_bytes"),
    ],
)
def test_an_archive_is_held_to_the_tenants_limits_once_unpacked(operator, files, limit):
    author = operator.tenant(character_files=5, file_bytes=50_000, character_bytes=100_000)
    detail = problem(send(author, zipped(CONFIG | files)), 413)
    assert (detail.startswith("The zip"), f"limit {limit}" in detail) == (True, True)


def test_an_entry_that_understates_its_size_is_refused(author):
    honest = zipped({"config.json": json.dumps({"padding": " " * 5_000_000})})
    understated = honest.replace(struct.pack("<I", 5_000_015), struct.pack("<I", 2))
    assert "damaged" in problem(send(author, understated), 422)
