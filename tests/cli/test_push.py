import shutil
import subprocess

import pytest

from tests.harness.clients import STATS, ok
from tests.harness.processes import STORYSTATE, environment


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree("examples/innkeeper", tmp_path / "odile")


def push(author, folder):
    settings = environment(url=author.url, key=author.key)
    return subprocess.run([STORYSTATE, "push", folder], env=settings, capture_output=True, text=True)


def test_a_folder_becomes_a_character_byte_for_byte(author, folder):
    (folder / ".git").mkdir()
    (folder / ".git/config").write_text("private")
    (folder / ".portrait.png").write_bytes(b"\x89PNG\xff")
    assert "Saved 'odile'" in push(author, folder).stdout
    assert not any(".git" in file["path"] for file in ok(author.get("/characters/odile"))["files"])
    assert author.get("/characters/odile/files/.portrait.png").content == b"\x89PNG\xff"
    scenario = "tests/a-night-at-the-inn.yaml"
    assert author.get(f"/characters/odile/files/{scenario}").content == (folder / scenario).read_bytes()
    assert author.conversation("odile").stat("gold") == 50


def test_what_an_import_leaves_out_is_not_pushed(author, folder):
    private = {"conversation_01.json", "conversation_01.a.b.agent-log.json", "._config.json", ".env.local"}
    for name in private:
        (folder / name).write_text("{}")
    push(author, folder)
    assert private.isdisjoint(file["path"] for file in ok(author.get("/characters/odile"))["files"])


def test_diagnostics_and_refusals_are_printed_and_fail_the_command(author, folder):
    (folder / f"{STATS}.agent.json").write_text('{\n"stats": oops}')
    result = push(author, folder)
    assert (result.returncode, f"{STATS}.agent.json:2: error" in result.stderr) == (1, True)
    (folder / "config.json").write_text('{"agents": ["studio.nope"]}')
    result = push(author, folder)
    assert (result.returncode, "'studio.nope' is not a built-in" in result.stderr) == (1, True)
