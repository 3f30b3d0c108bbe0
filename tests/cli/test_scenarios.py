import shutil
import subprocess
from pathlib import Path

from storystate_workers.authoring.scaffold import add_agent
from storystate_workers.sandboxes.languages import languages
from tests.harness.pages import code_blocks
from tests.harness.processes import STORYSTATE, environment


def play(*arguments, status=0, cwd=None, **settings):
    command = [STORYSTATE, "test", *arguments]
    done = subprocess.run(command, cwd=cwd, env=environment(**settings), capture_output=True, text=True, timeout=170)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout + done.stderr


def test_every_example_and_starter_has_a_scenario_that_passes(tmp_path):
    for name, language in languages().items():
        add_agent(tmp_path / name, "my.promises", language, composable=False)
        add_agent(tmp_path / name, "my.deck", language, composable=True)
    # A folder without a scenario is a failure.
    characters = (config.parent for config in Path("examples").glob("*/config.json"))
    shown = play(*characters, *tmp_path.iterdir())
    assert "warning" not in shown
    assert shown.count(f"PASS {tmp_path}") == 2 * len(languages())


def test_failures_are_shown_as_on_the_page_and_stop_no_other_scenario(tmp_path):
    folder = shutil.copytree("examples/innkeeper", tmp_path / "odile")
    (folder / "tests/room.yaml").write_text(code_blocks("docs/authors/scenarios.md", "yaml")[0])
    (folder / "tests/broken.yml").write_text("steps:\n  - user: a\n    modle: [b]")
    (folder / "tests/unscripted.yaml").write_text("steps: [user: Hello]")
    faulty = shutil.copytree("examples/innkeeper", tmp_path / "faulty")
    (faulty / "studio.character-stats.agent.json").write_text("{")
    before = sorted(tmp_path.rglob("*"))

    shown = play(
        ".", "../faulty", status=1, cwd=folder, redis_url=f"unix://{tmp_path}/none", data_dir=tmp_path / "data"
    )
    assert code_blocks("docs/authors/scenarios.md", "text")[0] in shown
    assert "tests/broken.yml:3: error: Step 1 has the unknown key `modle`" in shown
    assert "set STORYSTATE_MODEL_URL" in shown
    assert "../faulty/studio.character-stats.agent.json" in shown
    assert shown.endswith("1 passed, 4 failed\n")
    assert sorted(tmp_path.rglob("*")) == before


def test_having_no_scenario_is_a_failure(tmp_path):
    (tmp_path / "config.json").write_text("{}")
    assert "There is no scenario in" in play(tmp_path, status=1)
