"""A store's large members are fetched on use. An agent must not be able to tell."""

import json

import pytest

from storystate_workers.sandboxes.set_aside import LARGE_BYTES
from tests.custom.sources import agent_file
from tests.harness.clients import ok, tool_call
from tests.harness.provider import ScriptedProvider

USES = {
    "lua": [
        "store.n = 2",
        "store.list[1].a = 5 return #store.list",
        "store.list = nil return store.list",
        "store.list = {1} store.text = nil store.text = 'back'",
        "store.other, store.list = store.list, nil",
        "local n = 0 for key in pairs(store) do n = n + 1 end return n",
        "return {state = store}",
        "return json.decode(json.encode(store)).list[2]",
        "return {store.missing == nil, store[1] == nil, store.text:sub(1, 2)}",
        "return coroutine.wrap(function() return store.list[1] end)()",
        "store.list[1].f = print",
        "error(store)",
    ],
    "javascript": [
        "store.n = 2",
        "store.list[0].a = 5; return store.list === store.list",
        "delete store.list; return 'list' in store",
        "store.list = [1]; delete store.text; store.text = 'back'",
        "store.other = store.list; delete store.list",
        "return Object.keys(store)",
        "return { state: store }",
        "return [JSON.stringify(store).slice(0, 40), { ...store }.list[1], structuredClone(store).text[0]]",
        "const child = Object.create(store); child.list = 1; return [child.list, child.text[0], store.list[0]]",
        "store.late = { toJSON: () => store.list[0] }",
        "store.list[0].f = new Map()",
    ],
    "python": [
        "store['n'] = 2",
        "store['list'][0]['a'] = 5; return store.get('list') is store['list']",
        "del store['list']; return 'list' in store",
        "store['list'] = [1]; store.pop('text'); store.setdefault('text', 'back')",
        "store['other'] = store.pop('list')",
        "return [list(store), len(store), isinstance(store, dict), store.setdefault('list', [])[0]]",
        "return {'state': store}",
        "return dict(store)['list'][0]",
        "return [{**store}['list'][0], ({} | store)['text'][0]]",
        "return (store | {})['list'][0]",
        "return (lambda list, **_: list[0])(**store)",
        "return store.copy()['list'][0]",
        "import copy; return copy.deepcopy(store)['list'][0]",
        "import json; return json.dumps(store)[:40]",
        "return [str(store)[:40], store.popitem()[1][0]]",
        "return list(store.values())[1][0]",
        "store.update(list=1); store.clear()",
        "store.nothing",
        "store['list'][0]['f'] = {1}",
    ],
}
SOURCES = {
    "lua": ("function on_tool_call(_, args, store)\n{}\nend -- {}", "if args.use == {} then {} end", "next"),
    "javascript": (
        "export function onToolCall(_, args, store) {{\n{}\n}} // {}",
        "if (args.use === {}) {{ {} }}",
        "freeze",
    ),
    "python": ("def on_tool_call(_, args, store):\n{}\n# {}", "    if args['use'] == {}: {}", "eval"),
}
PADDING = json.dumps("é" * LARGE_BYTES, ensure_ascii=False)
STORE = f'{{"n":1.10,"list":[{{"a":1,"b":null}},{{"z":1.10,"a":[]}},{PADDING}],"none":null,"text":{PADDING}}}'


@pytest.mark.parametrize("language", USES)
def test_each_use_gives_what_it_gives_on_a_store_that_was_handed_over_whole(author, language):
    outline, case, asks_for_all = SOURCES[language]
    cases = "\n".join(case.format(number, use) for number, use in enumerate(USES[language]))

    def play(comment):
        chat = author.chat("t.a", files=agent_file(language, "t.a", "@tool go", outline.format(cases, comment)))
        ok(chat.put("/stores/t.a", content=f'{{"store":{STORE}}}'))
        start = chat.head()
        for number, use in enumerate(USES[language]):
            turn = chat.at(f"use-{number}", start)
            [result] = turn.calls(tool_call("go", use=number))["messages"]
            yield use, result["content"].replace(PADDING, "…"), turn.get("/stores/t.a").text.replace(PADDING, "…")

    on_use = list(play(""))
    assert on_use == list(play(asks_for_all))
    assert STORE.replace("1.10", "2", 1).replace(PADDING, "…") in on_use[0][2]
    assert sum("failed" in content for _, content, _ in on_use) == 1 + (language != "javascript")


def test_a_member_that_is_not_used_costs_the_agent_no_memory(author):
    code = "function on_tool_call(_, args, store) local _ = args.use and store.list return collectgarbage('count') end"
    chat = author.chat("t.a", files=agent_file("lua", "t.a", "@tool go", code))
    chat.set_store("t.a", {"list": [{"number": number} for number in range(20_000)]})
    assert float(chat.call("go", use=False)) + 1000 < float(chat.call("go", use=True))


def test_fetching_a_member_for_a_calls_argument_keeps_the_long_text_before_it(author, operator):
    code = """export async function onToolCall(_, args, store, studio) {
      return studio.callModel("x".repeat(300_000), [{ role: "user", content: "?", about: store }])
    }"""
    chat = author.chat("t.a", files=agent_file("javascript", "t.a", "@api studio.model\n@tool go", code))
    chat.set_store("t.a", {"text": PADDING})
    with ScriptedProvider(lambda _: "Yes.") as provider:
        provider.attach(operator, author)
        assert chat.call("go") == "Yes."
        assert json.dumps(provider.requests[0]).count("xxxxx") == 60_000
