from tests.custom.sources import agent_file
from tests.harness.clients import ok

AGENT = "t.visits"
CODE = """
function on_load(store, studio)
  store.loads = (store.loads or 0) + 1
  studio.toast("loaded")
  if store.broken then error("no luck") end
  return "gold " .. (store.gold or 0) .. "\\nluck " .. math.random(1 << 40)
end
function on_tool_call(_, _, store) store.gold = (store.gold or 0) + 1 return store.loads end
"""


def visits(tags="@preload true", code=CODE):
    return agent_file("lua", AGENT, f"@tool earn\n{tags}", code)


def test_the_first_run_keeps_its_writes_and_later_ones_do_not(author):
    chat = author.chat(AGENT, files=visits())
    assert chat.call("earn") == "1"
    assert chat.preload()["context"].startswith("gold 1")
    assert chat.store(AGENT) == {"loads": 1, "gold": 1}


def test_equal_state_gives_equal_bytes_also_after_another_swipe(author):
    chat = author.chat(AGENT, files=visits())
    first = chat.preload()["context"]
    assert chat.preload()["context"] == first
    chat.at("a", "start").call("earn")
    assert chat.preload()["context"].startswith("gold 1")
    assert chat.at("b", "start").preload()["context"] == first


def test_new_code_or_an_edited_store_refreshes_the_text(author):
    chat = author.chat(AGENT, files=visits())
    chat.preload()
    ((path, source),) = visits(code=CODE.replace('"gold "', '"coins "')).items()
    ok(author.put(f"/characters/{chat.character}/files/{path}", content=source))
    assert chat.preload()["context"].startswith("coins 0")
    chat.set_store(AGENT, {"gold": 7})
    assert chat.preload()["context"].startswith("coins 7")
    assert chat.store(AGENT) == {"gold": 7}


def test_the_text_follows_the_agents_files(author):
    code = """function on_load(_, studio)
      return studio.files.exists("diary"):await() and studio.files.read("diary"):await() or "blank"
    end
    function on_tool_call(_, _, _, studio) studio.files.append("diary", "rain "):await() end"""
    chat = author.chat(AGENT, files=visits(code=code))
    for expected in ("blank", "rain ", "rain rain "):
        assert chat.preload()["context"] == expected
        chat.call("earn")


def test_a_swipe_from_before_the_first_use_has_a_first_run_of_its_own(author):
    chat = author.chat(AGENT, files=visits())
    assert [chat.at(turn, "start").call("earn") for turn in "ab"] == ["1", "1"]


def test_a_users_store_has_one_first_run_for_each_conversation(author):
    chat = author.chat({"id": AGENT, "scope": "user"}, files=visits(), user="mara")
    assert [chat.at(turn, "start").call("earn") for turn in "ab"] == ["1", "1"]
    assert author.conversation(chat.character, user="mara").call("earn") == "2"


def test_with_preload_false_the_hook_only_sets_the_store_up(author):
    chat = author.chat(AGENT, files=visits("@preload false"))
    assert chat.preload()["context"] == ""
    assert chat.store(AGENT) == {"loads": 1}


def test_a_budget_trims_the_text_at_whole_lines(author):
    code = "function on_load() return ('a whole line\\n'):rep(100) end function on_tool_call() end"
    answer = author.chat(AGENT, files=visits(code=code)).preload(budget=100)
    *lines, note = answer["context"].split("\n")
    assert len(answer["context"]) <= 100
    assert set(lines) == {"a whole line"}
    assert str(answer["blocks"][0]["omitted"]) in note


def test_a_failing_hook_spoils_only_its_own_block(author):
    chat = author.chat(AGENT, "studio.memory-store", files=visits() | {f"{AGENT}.agent.json": {"broken": True}})
    chat.command("memory set name Mara")
    answer = chat.preload()
    assert "Mara" in answer["context"]
    assert "no luck" in answer["blocks"][0]["error"]
    assert chat.store(AGENT) == {"broken": True}
