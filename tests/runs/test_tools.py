import json

from tests.custom.sources import agent_file
from tests.harness.clients import ok
from tests.harness.runs import Run


def test_a_granted_tool_goes_through_the_engine_and_is_an_event(chat):
    source = "tools.call('set_stat', var.hp) var.said = tools.call('delta_stat', { name = 'HP', delta = '-3' })"
    run = Run(chat.at("a", "start"), source, vars={"hp": {"name": "HP", "value": 20}}, tools=["set_stat", "delta_stat"])
    assert chat.stat("HP") == 17
    event = run.events("tool_call")[1]
    assert (event["name"], event["args"], event["ok"]) == ("delta_stat", {"name": "HP", "delta": "-3"}, True)
    assert "17" in event["result"] == run.result["said"]
    chat.move_head("start")
    assert chat.store("studio.character-stats")["stats"] == {}


def test_a_tool_that_is_not_granted_is_refused(chat):
    run = Run(chat, "tools.call('set_memory', { key = 'k', value = 'v' })", tools=["get_memory", "user_input"])
    assert "does not grant 'set_memory'. It may call: user_input, get_memory." in run.error
    assert [event["ok"] for event in run.events()] == [False]
    assert chat.memories() == {}


def test_a_failed_call_is_an_error_that_the_program_can_catch(chat):
    source = """
    var.ok, var.why = pcall(tools.call, 'delta_stat', { name = 'HP', delta = 'lots' })
    tools.call('roll_dice', { query = print })
    """
    run = Run(chat, source, tools=["delta_stat", "roll_dice"])
    assert run.vars["ok"] is False
    assert "delta" in run.vars["why"].partition("): ")[2]
    assert run.error.startswith("program:3: tools.call: args.query is a function")


def test_dice_are_not_rolled_again_in_a_replay(chat):
    source = """
    local rolled = tools.call('roll_dice', { query = '20d100' })
    tools.call('delta_stat', { name = 'turns', delta = 1 })
    tools.call('user_input')
    var.rolled = rolled
    """
    run = Run(chat, source, tools=["roll_dice", "delta_stat"]).answer("")
    assert json.loads(run.result["rolled"]) == json.loads(run.events()[0]["result"])
    assert chat.stat("turns") == 1


def test_a_run_calls_a_custom_agent_with_one_sandbox_slot_and_shares_its_files(operator):
    code = "function on_tool_call(_, _, _, studio) studio.files.append('f', 'hook;') return 'done' end"
    chat = operator.tenant(concurrent_sandboxes=1).chat("t.a", files=agent_file("lua", "t.a", "@tool poke", code))
    source = """
    for _ = 1, 2 do
      store.append('f', 'run;')
      tools.call('poke')
      tools.call('user_input')
    end
    var.f = store.read('f')
    """
    run = Run(chat, source, agent="t.a", tools=["poke"])
    first = ok(run.send("", {"Idempotency-Key": "k"}))
    assert (first["status"], ok(run.send("", {"Idempotency-Key": "k"}))) == ("waiting", first)
    assert run.answer("").result == {"f": "run;hook;run;hook;"}
