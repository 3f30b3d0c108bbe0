import pytest

from storystate_workers.custom.manifest import Manifest
from storystate_workers.custom.turn_hooks import find_turn_hooks
from storystate_workers.sandboxes.languages import languages
from tests.custom.sources import agent_file, place_of
from tests.harness.clients import ok

JS_HOOKS = """// onMessage(text) counts.
export function onMessage(text, store) { store.onMessage = 'onMessage(x)'; }
const onReply = (text) => text;
export { onReply };
export function onToolCall() {}"""
HOOKS = {
    "javascript": JS_HOOKS,
    "typescript": JS_HOOKS,
    "python": "# on_message(text) counts.\ndef on_message(text): print('on_message(x)')\n"
    "async def on_reply(text): '''As on_reply(text).'''\ndef on_tool_call(): pass",
    "lua": "-- on_message(text) counts.\nfunction on_message(text) print('on_message(x)') end\n"
    "on_reply = function(text) end --[[ on_reply(text) ]]\nfunction on_tool_call() end",
}
JS_HELPER = "export function onMessage(text) {}\nexport function onToolCall() { return onMessage('x'); }"
HELPERS = {
    "javascript": JS_HELPER,
    "typescript": JS_HELPER,
    "python": "def on_message(text): pass\ndef on_tool_call(): return {'say': on_message}['say']('x')",
    "lua": "function on_message(text) end\nfunction on_tool_call() return 'a' ..on_message('x') end",
}


def saved(author, language, tags, code):
    """The agent's hooks, and the diagnostics."""
    view = ok(author.get(f"/characters/{author.character('t.a', files=agent_file(language, 't.a', tags, code))}"))
    assert view["agents"][0]["active"]
    return view["agents"][0]["hooks"], [f"{it['path']}:{it['line']}: {it['message']}" for it in view["diagnostics"]]


@pytest.mark.parametrize("tags", ["", "@tool t"])
def test_hooks_need_no_tag_and_no_tool(author, language, tags):
    assert saved(author, language, tags, HOOKS[language]) == (["onMessage", "onReply"], [])


def test_a_function_that_the_file_uses_is_a_helper_unless_the_manifest_says_otherwise(author, language):
    hooks, (warning,) = saved(author, language, "@tool t", HELPERS[language])
    assert hooks == []
    assert warning.startswith(place_of(agent_file(language, "t.a", "@tool t", HELPERS[language]), "return "))
    assert "`@hooks true`" in warning
    assert saved(author, language, "@tool t\n@hooks true", HELPERS[language]) == (["onMessage"], [])
    assert saved(author, language, "@tool t\n@hooks false", HELPERS[language]) == ([], [])


def test_a_commands_function_is_no_hook(author):
    assert saved(author, "lua", "@command @reply on_reply", "function on_reply(text) end") == ([], [])


@pytest.mark.parametrize(
    ("language", "tags", "code", "words"),
    [
        ("javascript", "", "function onMessage() {}", "exported by name"),
        ("javascript", "", "export function on_reply() {}", "must be named onReply"),
        ("python", "", "def onMessage(): pass", "must be named on_message"),
        ("lua", "", "local function on_reply() end", "not a local one"),
        ("lua", "@rewrites true", "function on_message() end", "without the hook on_reply"),
        ("lua", "@rewrites sometimes", "function on_reply() end", "true or false"),
        ("lua", "@hooks true", "", "needs the function on_message or on_reply"),
    ],
)
def test_a_hook_that_would_do_nothing_gets_a_warning(author, language, tags, code, words):
    _, (warning,) = saved(author, language, tags, code)
    assert words in warning


@pytest.mark.long
@pytest.mark.parametrize("filler", ['"', "'\\", "/*", "[[", "[=", '"""x', "def ", "function *", "= on_reply ", " "])
def test_no_source_is_looked_through_again_and_again(language, filler):
    """At this length, a search that began anew at each place would never end."""
    source = "on_reply onReply " + filler * (1_000_000 // len(filler))
    for functions, hooks in (([], []), (["on_reply", "onReply", "on_load", "onLoad"], ["onReply"])):
        assert find_turn_hooks(source, languages()[language], Manifest(), functions).hooks == hooks
