"""storage/keys.py makes every key and channel, so that changing how they are spelled is a change to one file."""

import ast
import re
from datetime import date
from pathlib import Path

import pytest

from storystate.storage import keys

REPOSITORY = Path(__file__).parents[2]
SOURCES = [file for tier in ("service", "workers") for file in (REPOSITORY / tier).rglob("*.py")]
SCRIPTS = list((REPOSITORY / "service/storystate/storage").rglob("*.lua"))

# A whole key, or a suffix for another.
KEY_TEXT = re.compile(r"ss:.*|(:[a-z-]+)+:?")
# Joining to one of these makes a key, whatever is joined.
KEY_NAME = re.compile(r"(.*[._])?(root|owner|key)|keys\..*")


def spelled_in_python(source):
    for node in ast.walk(ast.parse(source)):
        match node:
            case ast.Constant(str(text)) if KEY_TEXT.fullmatch(text):
                yield text
            case ast.Constant(bytes(text)) if KEY_TEXT.fullmatch(text.decode("latin-1")):
                yield text
            case ast.JoinedStr([ast.FormattedValue(first), ast.Constant(":"), *_]) | ast.BinOp(
                first, ast.Add(), ast.Constant(":")
            ) if KEY_NAME.fullmatch(ast.unparse(first)):
                yield ast.unparse(node)


def spelled_in_lua(source):
    return re.findall(r"""['"]((?:ss)?:[^'"]*)['"]""", re.sub(r"--.*", "", source))


def test_no_other_module_spells_a_key():
    spelled = {file: list(spelled_in_python(file.read_text())) for file in SOURCES}
    assert {file.name: texts for file, texts in spelled.items() if texts and file != Path(keys.__file__)} == {}
    assert keys.QUEUE in spelled[Path(keys.__file__)]


def test_no_script_spells_a_key():
    assert SCRIPTS
    assert {file.name: texts for file in SCRIPTS if (texts := spelled_in_lua(file.read_text()))} == {}


@pytest.mark.parametrize(
    "source", ['"ss:new"', 'b"ss:"', 'f"ss:new:{name}"', 'f"{line}:new"', 'f"{owner.root}:{name}"', 'key + ":" + name']
)
def test_each_way_of_spelling_one_is_noticed(source):
    assert list(spelled_in_python(source))


def test_the_keys_that_no_snapshot_holds_are_spelled_as_older_processes_expect():
    name, line = keys.digest("name"), keys.sandbox_line("name")
    assert keys.request_bucket("name") == f"ss:limit:requests:{name}"
    assert (keys.SANDBOX_CHANNEL, line) == ("ss:limit:sandboxes", f"ss:limit:sandboxes:{name}")
    assert keys.ticket_expiries(line) == f"{line}:expiries"
    assert keys.Namespace("0a").tokens(date(2026, 1, 2)) == "ss:t:0a:tokens:2026-01-02"
    assert keys.answered_early("run", 2) == f"ss:runs:early:{keys.digest('run', '2')}"
    assert (keys.OPEN_RUNS, keys.OPEN_DRAFTS) == ("ss:runs:due", "ss:chat:drafts")
    assert (keys.METRIC_TOTALS, keys.PROCESSES) == ("ss:metrics:totals", "ss:metrics:processes")
    assert keys.report_receipt("p") == "ss:metrics:process:p:receipt"
    assert keys.recent_counts_by_tenant(10) == "ss:metrics:recent:10:tenants"
    assert set(keys.SCRIPT_CONSTANTS.values()) >= {":backlog", ":kept", ":replies"}
