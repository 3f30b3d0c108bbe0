import pytest

from tests.custom.sources import agent_file
from tests.harness.clients import ok

TAGS = '@tool go\n@tool-params {"type": "object",\n  "properties": {"n": {"type": "integer"}}}'


def diagnostics(author, files):
    return ok(author.put("/characters/c", {"config": {"agents": ["t.a"]}, "files": files}))["diagnostics"]


@pytest.mark.parametrize("space", ["\u00a0", "\u202f", "\u3000"])
@pytest.mark.parametrize("language", ["javascript", "typescript"])
def test_javascript_loads_with_any_kind_of_space(author, language, space):
    code = "export function onToolCall(name, args) {\n  return 'a b';\n}"
    files = {path: space + text.replace(" ", space) for path, text in agent_file(language, "t.a", TAGS, code).items()}
    assert diagnostics(author, files) == []
    assert author.conversation("c").call("go", n=1) == f"a{space}b"


@pytest.mark.parametrize(
    ("language", "tags", "code", "named"),
    [
        ("lua", "", "local\u00a0a = 1", "U+00A0 (no-break space)"),
        ("javascript", "", "let a =\u200b 1;", "U+200B (zero width space)"),
        ("javascript", "@tool go\n@tool-params {\u200b}", "", "U+200B (zero width space)"),
    ],
)
def test_a_syntax_error_names_a_character_that_cannot_be_seen(author, language, tags, code, named):
    [found] = diagnostics(author, agent_file(language, "t.a", tags, code))
    assert named in found["message"]


def test_so_does_an_error_in_the_config(author):
    author.character(name="c")
    response = author.put("/characters/c", {"files": {"config.json": '{"agents":\u00a0[]}'}})
    assert "no-break space" in response.text
