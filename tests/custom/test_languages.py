"""What is particular to one language."""

import json
import uuid

import pytest

from tests.custom.sources import agent_file, place_of
from tests.harness.clients import ok

UMD = """(function (root, factory) {
  if (typeof define === "function" && define.amd) define(factory);
  else if (typeof module === "object") module.exports = factory();
  else root.dice = factory();
})(this, function () {
  return { sides: 6, fail() { throw new Error("loaded dice"); } };
});"""


def chat_with(author, language, code, tags="", files=None):
    return author.chat("t.a", files=agent_file(language, "t.a", f"@tool go\n@debug\n{tags}", code) | (files or {}))


@pytest.mark.parametrize("language", ["javascript", "typescript"])
def test_libraries_load_in_order_as_globals(author, language):
    libraries = {"agents/lib/dice.js": UMD, "agents/lib/pair.js": "self.pair = 2 * dice.sides"}
    code = "export const onToolCall = (_, args) => args.fail ?\n dice.fail() : [dice.sides, pair]"
    chat = chat_with(author, language, code, "@lib dice\n@lib pair", libraries)
    assert chat.call("go") == "[6,12]"
    assert "loaded dice" in chat.refusal("go", fail=True)
    assert ok(chat.get("/log"))["entries"][0]["result"].startswith("agents/a.")


def test_a_library_that_looks_for_a_web_worker_finds_one(author):
    libraries = {"agents/lib/luck.js": "if (typeof importScripts !== 'undefined') self.luck = 7"}
    assert (
        chat_with(author, "javascript", "export const onToolCall = () => luck", "@lib luck", libraries).call("go")
        == "7"
    )


def test_a_broken_library_is_reported_at_its_own_line(author):
    libraries = {"agents/lib/dice.js": UMD, "agents/lib/bad.js": "\n\nlet = = 1"}
    chat = chat_with(author, "javascript", "", "@lib dice\n@lib bad", libraries)
    (found,) = ok(author.get(f"/characters/{chat.character}"))["diagnostics"]
    assert (found["path"], found["line"]) == ("agents/lib/bad.js", 3)


def test_javascript_has_timers_cloning_and_exact_large_integers(author):
    code = """const ready = await new Promise((resolve) => setTimeout(resolve, 1, "ready"));
    export function onToolCall(_, args, store) {
      const copy = structuredClone({ seen: new Set([1]) });
      Object.assign(store, { next: args.id + 1n, when: new Date(0), unset: undefined });
      return [ready, copy.seen.has(1), JSON.stringify(args), "😀".slice(0, 1).length];
    }"""
    chat = chat_with(author, "javascript", code)
    assert json.loads(chat.call("go", id=2**64)) == ["ready", True, '{"id":18446744073709551616}', 1]
    assert chat.store("t.a") == {"next": 2**64 + 1, "when": "1970-01-01T00:00:00.000Z"}


def test_javascript_draws_secure_random_values(author):
    code = "export const onToolCall = () => [crypto.randomUUID(), crypto.getRandomValues(new Uint32Array(4)).join()]"
    chat = chat_with(author, "javascript", code)
    first, second = (json.loads(chat.call("go")) for _ in range(2))
    assert uuid.UUID(first[0]).version == 4
    assert len({*first, *second}) == 4


def test_an_error_outside_any_promise_still_has_its_line(author):
    code = "export async function onToolCall() {\n queueMicrotask(() => { throw new Error('late') }); await 1 }"
    chat = chat_with(author, "javascript", code)
    chat.refusal("go")
    assert ok(chat.get("/log"))["entries"][0]["result"] == "agents/a.js:8: Error: late"


def test_a_promise_that_never_settles_is_an_error_at_once(author):
    chat = chat_with(author, "javascript", "export const onToolCall = () => new Promise(() => {})")
    assert "can never happen" in chat.refusal("go")


def test_typescript_keeps_its_strings_and_its_lines(author):
    code = """import type { Thing } from "./elsewhere";
enum Mood {
  Calm,
  Wild,
}
class Cup {
  constructor(private size: number) {}
  pour(): never { throw new RangeError(`spilt ${this.size}`); }
}
export function onToolCall(_: string, args: { spill?: boolean }): string {
  if (args.spill) new Cup(3).pour();
  return `${Mood[1]}
  two

` + "three \\
four";
}"""
    chat = chat_with(author, "typescript", code)
    assert chat.call("go") == "Wild\n  two\n\nthree four"
    chat.refusal("go", spill=True)
    place = place_of(agent_file("typescript", "t.a", "\n\n", code), "spilt")
    assert ok(chat.get("/log"))["entries"][0]["result"] == f"{place}: RangeError: spilt 3"


def test_python_has_its_standard_library(author):
    code = """import asyncio, collections, dataclasses, datetime, decimal, enum, json, re, secrets, uuid, zoneinfo

@dataclasses.dataclass
class Coin:
    worth: decimal.Decimal

async def slowly(value):
    await asyncio.sleep(0.001)
    return value

async def on_tool_call(tool, args, store, studio, context):
    noon = datetime.datetime.strptime("2024-07-01 12:00", "%Y-%m-%d %H:%M")
    store["worth"] = Coin(decimal.Decimal("0.10")).worth * 3
    store["ids"] = [*store.get("ids", []), secrets.token_hex(), str(uuid.uuid4())]
    return await asyncio.gather(
        slowly(noon.replace(tzinfo=zoneinfo.ZoneInfo("Europe/Paris")).isoformat()),
        slowly(collections.Counter(re.findall(r"\\w", "éé")).most_common()),
        slowly(enum.Enum("Mood", "calm").calm.name + "é".encode("cp1252").hex()),
        asyncio.create_task(studio.context.readFile(".a")),
    )"""
    chat = chat_with(author, "python", code, files={".a": "read"})
    for _ in range(2):
        assert json.loads(chat.call("go")) == ["2024-07-01T12:00:00+02:00", [["é", 2]], "calme9", "read"]
    store = chat.store("t.a")
    assert (str(store["worth"]), len(set(store["ids"]))) == ("0.30", 4)


def test_lua_is_5_4_and_explains_tables_that_json_cannot_hold(author):
    code = """function on_tool_call(_, args, store)
      local closed <const> = 7 // 2
      if args.store then store.value = load("return " .. args.store)() end
      return _VERSION .. " " .. closed .. " " .. ("é"):sub(1, 1)
    end"""
    chat = chat_with(author, "lua", code)
    assert chat.call("go", store="{ json.array(), {}, json.null, json.decode('\ufeff[1.5]') }") == "Lua 5.4 3 \ufffd"
    assert json.loads(chat.get("/stores/t.a").text)["store"] == {"value": [[], {}, None, [1.5]]}
    assert "store.value is a list with no item 1" in chat.refusal("go", store="{ [5] = true }")
    assert "store.value mixes list items" in chat.refusal("go", store="{ 1, name = 2 }")
    assert "store.value is not valid UTF-8" in chat.refusal("go", store="'\\255'")


def test_python_reads_its_config_by_key_or_by_attribute(author):
    code = "def on_tool_call(_, args, store, studio, context): return [context.config.id, context['config']['id']]"
    assert json.loads(chat_with(author, "python", code).call("go")) == ["t.a", "t.a"]


def test_lua_awaits_a_returned_call_and_names_one_that_is_misused(author):
    code = """function on_tool_call(_, args, _, studio)
      local text = studio.context.readFile(".a")
      return args.join and "It says " .. text or text
    end"""
    chat = chat_with(author, "lua", code, files={".a": "read"})
    assert chat.call("go") == "read"
    assert "a promise value" in chat.refusal("go", join=True)
