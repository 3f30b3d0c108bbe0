import subprocess

from tests.harness.processes import PATIENCE, STORYSTATE, environment


def refusal(card, folder):
    command = [STORYSTATE, "unpack", card, folder]
    done = subprocess.run(command, env=environment(), capture_output=True, text=True, timeout=PATIENCE)
    assert (done.returncode, done.stderr[:7]) == (1, "Error: "), done.stdout + done.stderr
    return done.stderr


def test_an_authors_files_are_not_overwritten(tmp_path):
    (tmp_path / "config.json").write_text("{}")
    assert "is not empty" in refusal("docs/authors/wren.json", tmp_path)
    assert (tmp_path / "config.json").read_text() == "{}"


def test_a_file_that_is_no_card_leaves_nothing_behind(tmp_path):
    (tmp_path / "card.json").write_text('{"name": ')
    assert "JSON" in refusal(tmp_path / "card.json", tmp_path / "new")
    assert not (tmp_path / "new").exists()
