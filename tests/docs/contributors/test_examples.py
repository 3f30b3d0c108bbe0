import ast
import re
import subprocess
import sys
from pathlib import Path

from storystate.released import ALIASES
from tests.harness.clients import Operator
from tests.harness.pages import code_blocks
from tests.released.release import TODAY, MixedDeployment, with_built_ins

FOLDER = Path("docs/contributors")
PERFORMANCE = Path("docs/performance.md")


def test_the_example_test_passes(author, provider):
    (example,) = code_blocks(FOLDER / "developing.md", "python")
    defined = {}
    exec(example, defined)
    (test,) = (value for name, value in defined.items() if name.startswith("test_"))
    test(author=author, provider=provider)


def test_the_example_built_in_is_played_and_rewound(tmp_path):
    (tmp_path / "agents").mkdir()
    (tmp_path / "agents/inventory.py").write_text(*code_blocks(FOLDER / "extending.md", "python"))
    with MixedDeployment(tmp_path) as deployment:
        deployment.start_worker(with_built_ins(sys.executable, tmp_path / "agents"))
        chat = Operator(deployment.start_api(TODAY)).tenant().chat("studio.inventory")
        chat.at("first").call("take", item="Rope")
        assert chat.at("second").call("take", item="rope", count=2) == "The party has 3 × rope."
        chat.move_head("first")
        assert chat.store("studio.inventory") == {"items": {"Rope": 1}}


def test_the_example_aliases_are_real_rows():
    (rows,) = code_blocks(FOLDER / "compatibility.md", "python")
    assert ast.literal_eval(f"{{{rows}}}").items() <= ALIASES.items()


def test_make_has_every_target_that_is_named():
    text = "".join(page.read_text() for page in (PERFORMANCE, *FOLDER.glob("*.md")))
    targets = set(re.findall(r"(?:`|^\$ )make ([a-z-]+)", text, re.MULTILINE))
    assert "test" in targets
    run = subprocess.run(["make", "--dry-run", *targets], capture_output=True, text=True)
    assert run.returncode == 0, run.stderr


def test_the_performance_page_names_every_benchmark_and_no_other():
    usage = subprocess.run([sys.executable, "-m", "benchmarks", "--help"], capture_output=True, text=True, check=True)
    benchmarks = re.search(r"\[([\w|]+\|[\w|]+)\]", "".join(usage.stdout.split()))[1].split("|")
    named = re.findall(r'make bench ARGS=(?:(\w+)|"([\w ]+))', PERFORMANCE.read_text())
    assert {name for one, several in named for name in (one or several).split()} == set(benchmarks)
