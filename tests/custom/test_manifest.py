import json

import pytest

from storystate_workers.custom.manifest import parse_manifest
from storystate_workers.sandboxes.languages import languages
from tests.custom.sources import commented

EVERY_TAG = """
@agent tavern.ledger
@description Keeps the
  tavern's accounts.

This is prose, and part of no tag.
@tool charge
@tool-description Put a drink
  on a tab.
@tool-params {
  "properties": {"price": {"type": "number"}}
}
@tool settle
@command @tab showTab Show a tab
@command wipe wipeTab
@context Prices are in crowns.
@context Never give credit.
@preload false
@api studio.model
@author Mara
@debug
"""


def parse(text, language="javascript"):
    return parse_manifest(commented(text, language), languages()[language])


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("language", languages())
def test_every_tag_reads_alike_in_every_comment_style(language, newline):
    manifest = parse_manifest(commented(EVERY_TAG, language).replace("\n", newline), languages()[language])

    assert manifest.mistakes == []
    assert (manifest.agent, manifest.description) == ("tavern.ledger", "Keeps the tavern's accounts.")
    assert [(tool.name, tool.description, json.loads(tool.parameters)) for tool in manifest.tools] == [
        ("charge", "Put a drink on a tab.", {"type": "object", "properties": {"price": {"type": "number"}}}),
        ("settle", "", {"type": "object", "properties": {}}),
    ]
    assert [(c.word, c.function, c.line) for c in manifest.commands] == [
        ("tab", "showTab", 14),
        ("wipe", "wipeTab", 15),
    ]
    assert manifest.context == ["Prices are in crowns.", "Never give credit."]
    assert (manifest.preload, manifest.debug, manifest.apis) == (False, True, {"studio.model"})


def test_the_manifest_may_follow_a_licence_and_fit_on_one_line():
    manifest = parse_manifest("/* MIT */\n\n/** @agent a.b */", languages()["javascript"])
    assert (manifest.agent, manifest.lines["agent"]) == ("a.b", 3)


@pytest.mark.parametrize(
    ("tags", "line", "severity", "words"),
    [
        ("@agent c.d", 2, "error", "second @agent"),
        ("@tool two words", 2, "error", "one name"),
        ("@tool-description Orphan", 2, "error", "must follow the @tool"),
        ('@tool t\n@tool-params {\n"type": "object",\n}', 5, "error", "not valid JSON"),
        ('@tool t\n@tool-params {"a": NaN}', 3, "error", "not valid JSON"),
        ("@tool t\n@tool-params " + "[" * 5000, 3, "error", "not valid JSON"),
        ("@tool t\n@tool-params {}}", 3, "error", "after its closing brace"),
        ('@tool t\n@tool-params {"type": "string"}', 3, "error", "of an object"),
        ("@tool t\n@tool-params {}\n@tool-params {}", 4, "error", "already has"),
        ("@command @inv", 2, "error", "the function"),
        ("@preload maybe", 2, "error", "true or false"),
        ("@lib ../secrets", 2, "error", "one file in agents/lib"),
        ("@api studio.network", 2, "warning", "grants nothing"),
        ("@tool-param {}", 2, "warning", "Did you mean @tool-params?"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_mistake_is_reported_on_its_line(tags, line, severity, words):
    (mistake,) = parse(f"@agent a.b\n{tags}\n").mistakes
    assert (mistake.line, mistake.severity) == (line, severity)
    assert words in mistake.message


def test_an_id_needs_a_namespace():
    assert "namespace" in parse("@agent inventory\n").mistakes[0].message


def test_a_long_bracket_comment_is_not_a_lua_manifest():
    (mistake,) = parse_manifest("--[==[\n@agent a.b\n]==]", languages()["lua"]).mistakes
    assert "--[[ ... ]]" in mistake.message


@pytest.mark.parametrize("language", ["python", "lua"])
def test_a_library_only_warns_outside_javascript(language):
    manifest = parse("@agent a.b\n@lib dice\n", language)
    assert [(mistake.line, mistake.severity) for mistake in manifest.mistakes] == [(2, "warning")]
    assert manifest.libraries == {}
