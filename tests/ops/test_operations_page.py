import re
from pathlib import Path

import msgspec

import storystate
import storystate_workers
from storystate.contracts.limits import MIB, Limits
from tests.harness.pages import run_shell_examples
from tests.harness.processes import ADMIN_KEY

PAGE = Path("docs/operations.md")


def table_under(heading):
    """The second cell of each row, by the name in its first."""
    section = PAGE.read_text().partition(f"\n## {heading}\n")[2].partition("\n## ")[0]
    return dict(re.findall(r"^\| `(\w+)` \| (.*?) ?\|", section, re.MULTILINE))


def test_the_examples_work(replicas):
    run_shell_examples(PAGE, URL=replicas.url, ADMIN_KEY=ADMIN_KEY)


def test_every_limit_is_listed_with_its_default():
    def number(text):
        return int(text.removesuffix(" MiB").replace(",", "")) * (MIB if text.endswith("MiB") else 1)

    assert {name: number(text) for name, text in table_under("Limits").items()} == msgspec.structs.asdict(Limits())


def test_every_setting_is_documented_and_none_is_made_up():
    sources = [file for package in (storystate, storystate_workers) for file in Path(*package.__path__).rglob("*.py")]
    bodies = [
        body for file in sources for body in re.findall(r"\(FromEnvironment.*\n((?: .*\n|\n)*)", file.read_text())
    ]
    settings = {name.upper() for body in bodies for name in re.findall(r"^    (\w+): ", body, re.MULTILINE)}
    manual = "".join(page.read_text() for page in PAGE.parent.glob("*.md"))
    assert {name for name in settings if f"{name}`" not in manual} == set()
    assert set(table_under("Settings")) - settings == set()
