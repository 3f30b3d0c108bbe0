import asyncio
import json
from types import SimpleNamespace

import pytest

from storystate.contracts.jobs import Caller
from storystate.contracts.limits import Limits
from storystate.storage.tenancy.characters import CharacterFiles
from storystate_workers.engine.config import AgentEntry
from storystate_workers.engine.context_file import ContextFile
from tests.harness.clients import ok, problem, unique

ROWS = '[\n  {"name": "Café"},\n  {"name": "Inn"}\n]\n'
AGENTS = [
    {"id": "a.rows", "implementation": "studio.agent-db", "contextFile": ".data"},
    {"id": "a.text", "implementation": "studio.context-access", "contextFile": ".data"},
]


@pytest.fixture
def chat(author):
    return author.chat(*AGENTS, files={".data": ROWS})


def upload(author, chat, content, path=".data"):
    return author.put(f"/characters/{chat.character}/files/{path}", content=content)


def described(author, chat):
    character = ok(author.get(f"/characters/{chat.character}"))
    return [tool["function"]["name"] for tool in character["tools"]], character["diagnostics"]


def test_a_byte_order_mark_and_crlf_change_nothing(author, chat):
    def answers():
        return chat.call("rows", query="name: café"), chat.call("text", query="café")

    clean = answers()
    ok(upload(author, chat, ROWS.replace("\n", "\r\n").encode("utf-8-sig")))
    config = json.dumps({"agents": AGENTS}, indent=2).replace("\n", "\r\n")
    ok(upload(author, chat, config.encode("utf-8-sig"), "config.json"))
    assert answers() == clean


@pytest.mark.parametrize(("encoding", "cause"), [("utf-16", "UTF-16"), ("utf-16-be", "UTF-16"), ("cp1252", "1252")])
def test_another_encoding_is_named_and_leaves_the_agents_inactive(author, chat, encoding, cause):
    ok(upload(author, chat, ROWS.encode(encoding)))
    tools, (diagnostic,) = described(author, chat)
    assert (tools, diagnostic["path"], diagnostic["severity"]) == ([], ".data", "error")
    assert cause in diagnostic["message"]
    assert cause in problem(upload(author, chat, '{"name": "Café"}'.encode(encoding), "config.json"), 422)


@pytest.mark.parametrize(
    ("content", "line", "cause"),
    [
        (b'[\n{"a": 1},\n]', 3, "trailing comma"),
        (b"[\n// rows\n]", 2, "at '// rows'"),
        (b'[{"a": NaN}]', 1, "NaN"),
        (b"", None, "empty"),
        (b'{"a": {"b": []}}', None, "array of records"),
        (b"[" * 500 + b"]" * 500, None, "json_depth"),
        (json.dumps([dict.fromkeys(range(100_001), 0)]).encode(), None, "different fields"),
    ],
    ids=["comma", "comment", "NaN", "empty", "no array", "depth", "fields"],
)
def test_a_file_that_is_no_table_is_explained(author, chat, content, line, cause):
    ok(upload(author, chat, content))
    tools, (diagnostic,) = described(author, chat)
    assert (tools, diagnostic["line"]) == (["text"], line)
    assert cause in diagnostic["message"]


@pytest.mark.parametrize(
    ("path", "cause"),
    [(None, "needs a `contextFile`"), ("data", "begins with a dot"), (".dta", "Did you mean '.data'")],
)
def test_a_wrong_context_file_saves_with_a_diagnostic(author, path, cause):
    chat = author.chat(AGENTS[0] | {"contextFile": path}, files={".data": ROWS, "data": ROWS})
    tools, (diagnostic,) = described(author, chat)
    assert tools == []
    assert cause in diagnostic["message"]


def test_a_new_version_is_used_at_once(author, chat):
    chat.call("rows", query="*")
    ok(upload(author, chat, b'[{"name": "Mill"}]'))
    assert chat.call("rows", query="*") == '{"total":1,"records":[{"name":"Mill"}]}'


def test_each_version_is_parsed_once_even_by_calls_at_the_same_time():
    caller, parsed = Caller("tenant", unique("namespace"), Limits()), []
    files = CharacterFiles(None, caller, "character", None)

    def parse(path, content, limits):
        parsed.append(content)
        return SimpleNamespace(memory=1)

    async def read_often():
        for content in (b"one", b"one", b"two"):
            files.put(".data", content)
            file = ContextFile(AgentEntry("a.rows", context_file=".data"), files, parse)
            await asyncio.gather(*(file.read(caller) for _ in range(5)))

    asyncio.run(read_often())
    assert parsed == [b"one", b"two"]
