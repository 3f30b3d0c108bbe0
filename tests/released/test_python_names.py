"""A program that imports the release's modules still runs. To mend a failure, add a row to storystate/released.py."""

import ast
import inspect
import re
import subprocess
import sys
from importlib.util import resolve_name
from pathlib import Path

import pytest

import storystate
import storystate_workers
from storystate.released import ALIASES, resolve
from tests.harness.processes import PATIENCE
from tests.released.python_names import breaks

RELEASED = (Path(__file__).with_name("fixtures") / "python-names.txt").read_text().splitlines()
# The rows that an import statement can name: modules, and their top-level names.
IMPORTS = {old: new for old, new in ALIASES.items() if not {".", "("} & set(old.partition(":")[2])}


def test_every_released_name_resolves_and_is_called_as_before():
    faults = [fault for line in RELEASED for fault in breaks(line, ALIASES)]
    assert not faults, "\n".join(faults)


def test_an_alias_gives_the_very_object_that_it_names():
    for old, new in IMPORTS.items():
        target = new if "." in new else f"{old.partition(':')[0]}:{new}"
        assert inspect.unwrap(resolve(old)) == inspect.unwrap(resolve(target)), old


@pytest.mark.long
@pytest.mark.timeout(900)
def test_each_old_path_works_as_the_first_import_of_a_program():
    paths = {old.partition(":")[0] for old in ALIASES}
    check = "import sys; from tests.released.python_names import breaks; __import__(sys.argv[1].split()[0]); "
    check += "from storystate.released import ALIASES; print(*breaks(sys.argv[1], ALIASES), end='')"
    for line in RELEASED:
        if line.split()[0] in paths:
            command = [sys.executable, "-W", "error", "-c", check, line]
            done = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, timeout=PATIENCE)
            assert (done.returncode, done.stdout + done.stderr) == (0, b"")


def sources():
    for package in (storystate, storystate_workers):
        root = Path(package.__file__).parent
        for file in root.rglob("*.py"):
            if file != root / "released.py":
                yield ".".join(file.parent.relative_to(root.parent).parts), file, ast.parse(file.read_text())


def mentions(package, tree):
    """What a file imports, and its strings, which may name a module. mypy sees to attributes and parameters."""
    for node in ast.walk(tree):
        match node:
            case ast.Import(names):
                yield from (each.name for each in names)
            case ast.ImportFrom(module, names, level):
                yield (module := resolve_name("." * level + (module or ""), package))
                yield from (f"{module}{separator}{each.name}" for each in names for separator in ".:")
            case ast.Constant(str(text)):
                yield text


def test_the_product_uses_no_old_path_or_name():
    used = [(file, old) for package, file, tree in sources() for old in mentions(package, tree) if old in IMPORTS]
    assert used == []


def test_no_row_wraps_a_function_that_the_product_reaches_by_the_same_name():
    """The product would pay for the wrapper on every call. Keep the parameter's name."""
    wrapped = {re.match(r"([\w.]+):\w+", old) for old in ALIASES if "(" in old}
    assert [found.string for found in wrapped if found[0] not in IMPORTS and found[1] not in IMPORTS] == []


def test_no_source_file_hides_its_names_from_mypy():
    hiding = [file for _, file, tree in sources() for each in tree.body if getattr(each, "name", "") == "__getattr__"]
    assert hiding == []
