"""The reference tables, against the code and a running deployment."""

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
from tests.harness.clients import ok, pool
from tests.harness.pages import code_blocks

FOLDER = Path("docs/operators")


def defaults_in(page):
    """The value in each row's second cell, by the name in its first."""
    rows = re.findall(r"^\| `(\w+)` \| (.*?) ?\|", (FOLDER / page).read_text(), re.MULTILINE)
    assert len(dict(rows)) == len(rows), "A name has two rows."
    return {name: value_of(cell) for name, cell in rows}


def value_of(cell):
    if cell.endswith(" MiB"):
        return value_of(cell.removesuffix(" MiB")) * MIB
    if cell.startswith("`"):
        return cell.strip("`")
    return json.loads(cell.replace(",", "")) if cell else None


def kinds_of_settings():
    for package in (storystate, storystate_workers):
        root = Path(*package.__path__)
        for file in root.rglob("*.py"):
            if "(FromEnvironment" in file.read_text():
                importlib.import_module(".".join(file.relative_to(root.parent).with_suffix("").parts))
    return FromEnvironment.__subclasses__()


def test_every_limit_is_listed_with_its_default():
    assert defaults_in("limits.md") == Tenant(id="any").view().limits


def test_every_setting_is_listed_with_its_default():
    defaults = {
        field.name.upper(): str(field.default) if isinstance(field.default, Path) else field.default
        for kind in kinds_of_settings()
        for field in msgspec.structs.fields(kind)
    }
    assert defaults_in("settings.md") == {name: None if value == "" else value for name, value in defaults.items()}


def test_every_sample_of_a_setting_is_read(monkeypatch):
    samples = "".join(block for page in FOLDER.glob("*.md") for block in code_blocks(page, "ini"))
    given = re.findall(r"^(STORYSTATE_\w+)=(.*)", samples, re.MULTILINE)
    kinds = kinds_of_settings()
    assert given
    for name, value in given:
        monkeypatch.delenv(name, raising=False)
        unset = [kind.load() for kind in kinds]
        monkeypatch.setenv(name, value)
        assert [kind.load() for kind in kinds] != unset, name


def test_every_metric_that_is_served_is_listed(operator):
    served = pool.get(f"{operator.url}/metrics", headers={"Authorization": f"Bearer {operator.key}"}).text
    names = set(re.findall(r"^# TYPE (storystate_\w+)", served, re.MULTILINE))
    assert names
    assert names - set(re.findall(r"`(storystate_\w+)`", (FOLDER / "monitoring.md").read_text())) == set()


def test_the_summary_has_the_fields_that_are_listed(operator):
    table = (FOLDER / "monitoring.md").read_text().partition("## The summary")[2].partition("\n## ")[0]
    listed = re.findall(r"`(\w+)", " ".join(re.findall(r"^\| (.*?) \|", table, re.MULTILINE)))
    assert set(listed) == ok(operator.get("/ops/summary")).keys() - {"version", "next_cursor"}
