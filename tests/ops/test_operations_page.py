import importlib
import json
import re
from pathlib import Path

import msgspec

import storystate
import storystate_workers
from storystate.contracts.limits import MIB
from storystate.settings import FromEnvironment
from storystate.storage.tenancy.tenants import Tenant
from tests.harness.pages import run_shell_examples
from tests.harness.processes import ADMIN_KEY

PAGE = Path("docs/operators/operations.md")


def table_under(heading):
    """The value in each row's second cell, by the name in its first."""
    section = PAGE.read_text().partition(f"\n## {heading}\n")[2].partition("\n## ")[0]
    return {name: value_of(cell) for name, cell in re.findall(r"^\| `(\w+)` \| (.*?) ?\|", section, re.MULTILINE)}


def test_the_examples_work(replicas):
    run_shell_examples(PAGE, URL=replicas.url, ADMIN_KEY=ADMIN_KEY)


def value_of(cell):
    if cell.endswith(" MiB"):
        return value_of(cell.removesuffix(" MiB")) * MIB
    if cell.startswith("`"):
        return cell.strip("`")
    return json.loads(cell.replace(",", "")) if cell else None


def test_every_limit_is_listed_with_its_default():
    assert table_under("Limits") == Tenant(id="any").view().limits


def test_every_setting_is_listed_with_its_default():
    for package in (storystate, storystate_workers):
        root = Path(*package.__path__)
        for file in root.rglob("*.py"):
            if "(FromEnvironment" in file.read_text():
                importlib.import_module(".".join(file.relative_to(root.parent).with_suffix("").parts))
    defaults = {
        field.name.upper(): str(field.default) if isinstance(field.default, Path) else field.default
        for declared in FromEnvironment.__subclasses__()
        for field in msgspec.structs.fields(declared)
    }
    assert table_under("Settings") == {name: None if value == "" else value for name, value in defaults.items()}
