"""The files and folders that the contributors' pages name, and the pages that the code names."""

import re
from pathlib import Path

import pytest

FOLDER = Path("docs/contributors")
PACKAGES = [Path("service/storystate"), Path("workers/storystate_workers")]
ROOTS = [Path(), *PACKAGES, Path("service/storystate/console/static")]


def paths_in(text):
    return re.findall(r"`(\w[\w./-]*(?:/|\.(?:py|lua|js|toml)))`", text)


def missing_in(line):
    """A path may also lie in a folder that the same line names."""
    paths = paths_in(line)
    roots = [root / folder for root in ROOTS for folder in ("", *paths)]
    return [path for path in paths if not any((root / path).exists() for root in roots)]


@pytest.mark.parametrize("page", sorted(FOLDER.glob("*.md")), ids=lambda page: page.name)
def test_every_path_that_is_named_exists(page):
    assert [path for line in page.read_text().splitlines() for path in missing_in(line)] == []


@pytest.mark.parametrize("package", PACKAGES, ids=lambda package: package.name)
def test_the_architecture_page_names_every_folder_of_a_package(package):
    folders = {f"{file.parent.name}/" for file in package.glob("*/__init__.py")}
    assert folders
    assert folders - set(paths_in((FOLDER / "architecture.md").read_text())) == set()


def test_every_page_that_code_or_an_alert_names_exists():
    folders = [*PACKAGES, *map(Path, ("benchmarks", "deploy", "examples", "helm", "tests"))]
    files = (file for folder in folders for file in folder.rglob("*") if file.suffix in (".py", ".yml", ".yaml"))
    named = {page for file in files for page in re.findall(r"\bdocs/[\w/-]+\.md", file.read_text(errors="replace"))}
    assert named
    assert [page for page in named if not Path(page).exists()] == []
