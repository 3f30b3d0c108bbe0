from concurrent.futures import ThreadPoolExecutor

from tests.harness.clients import ok, problem
from tests.harness.processes import wait_until
from tests.harness.runs import Run

ECHO = """
var.heard = json.array()
repeat
  local text = tools.call('user_input', { prompt = 'Say something.' }).text
  table.insert(var.heard, text)
  store.append('heard', text .. ';')
until text == 'bye'
"""


def test_input_is_returned_to_the_program_and_is_an_event(chat):
    run = Run(chat, "var.got = tools.call('user_input', {}) var.event = events.read()[2].text")
    assert (run.status, run.state["seq"], run.state["error"]) == ("waiting", 1, None)
    assert run.answer('go "north"\n竜').result == {"got": {"text": 'go "north"\n竜'}, "event": 'go "north"\n竜'}
    asked, answered = run.events()
    assert (asked["type"], asked["name"]) == ("tool_call", "user_input")
    assert (answered["type"], answered["text"]) == ("user_message", 'go "north"\n竜')


def test_a_long_prompt_is_cut_and_not_lost(chat):
    run = Run(chat, "tools.call('user_input', { prompt = ('tale '):rep(300000) })")
    assert run.state["prompt"].startswith("tale " * 3000)
    assert len(run.state["prompt"]) < 17_000
    assert run.answer("").status == "succeeded"


def test_no_effect_or_event_happens_twice(chat):
    run = Run(chat, ECHO)
    assert run.state["prompt"] == "Say something."
    assert run.answer("a").vars == {"heard": ["a"]}
    assert run.answer("b").answer("bye").result == {"heard": ["a", "b", "bye"]}
    assert run.file("heard") == "a;b;bye;"
    assert [event["type"] for event in run.events()] == ["tool_call", "user_message", "store"] * 3


def test_a_wait_works_inside_pcall_coroutines_and_callbacks(chat):
    source = """
    local function ask() return tools.call('user_input').text end
    var.caught = select(2, pcall(store.read, 'missing'))
    var.got = { select(2, pcall(ask)), coroutine.wrap(ask)(), (('?'):gsub('.', ask)) }
    """
    run = Run(chat, source)
    ok(chat.put("/files/run/missing", content="there now"))
    assert run.answer("a").answer("b").answer("c").result["got"] == ["a", "b", "c"]
    assert "file not found" in run.vars["caught"]


def test_a_waiting_run_blocks_nothing_and_sees_what_happened_meanwhile(chat):
    source = "var.before = store.read('sign') tools.call('user_input') var.after = store.read('sign')"
    ok(chat.put("/files/run/sign", content="open"))
    run, other = Run(chat, source), Run(chat, ECHO, agent="other")
    chat.call("set_memory", key="k", value="v")
    ok(chat.put("/files/run/sign", content="closed"))
    assert other.answer("bye").result == {"heard": ["bye"]}
    assert run.answer("").result == {"before": "open", "after": "closed"}


def test_each_wait_takes_one_input(chat):
    run = Run(chat, ECHO)
    seq = run.state["seq"]
    with ThreadPoolExecutor(4) as threads:
        responses = list(threads.map(lambda text: run.send(text, seq=seq), "abcd"))
    assert sorted(response.status_code for response in responses) == [200, 409, 409, 409]
    assert f"not {seq}" in problem(run.send("late", seq=seq), 409)
    assert len(run.refresh().answer("bye", seq=run.state["seq"]).result["heard"]) == 2
    assert "status is succeeded" in problem(run.send("more"), 409)


def test_a_repeated_request_gets_the_first_answer(chat):
    start = {"json": {"source": ECHO}, "headers": {"Idempotency-Key": "start"}}
    assert ok(chat.post("/runs", **start)) == ok(chat.post("/runs", **start))
    run = Run(chat, ECHO)
    assert ok(run.send("a", {"Idempotency-Key": "k"})) == ok(run.send("a", {"Idempotency-Key": "k"}))
    assert run.file("heard") == "a;"
    assert len(chat.all("/runs", "runs")) == 2


def test_a_run_resumes_at_a_head_that_descends_from_it(chat):
    run = Run(chat.at("one"), ECHO)
    chat.at("two").say("meanwhile")
    assert run.answer("a").state["turn"] == "two"
    assert run.file("heard") is None
    assert chat.get("/files/run/heard").text == "a;"


def test_input_is_refused_while_the_head_is_off_the_runs_branch(chat):
    run = Run(chat.at("a", "start"), ECHO)
    chat.at("b", "start").say("a swipe")
    assert "left the run's branch" in problem(run.send("lost?"), 409)
    assert (run.refresh().status, len(run.events()), chat.head()) == ("waiting", 1, "b")

    chat.move_head("a")
    chat.at("a2").say("later")
    run.answer("first")
    chat.move_head("a")
    assert "'a2'" in problem(run.send("before its last commit"), 409)
    chat.move_head("a2")
    assert run.answer("bye").result == {"heard": ["first", "bye"]}


def test_a_run_whose_turn_was_discarded_can_only_be_cancelled(chat):
    run = Run(chat.at("a"), ECHO)
    ok(chat.delete("/turns/a"))
    chat.at("a").say("another turn with the same id")
    problem(run.send("x"), 409)
    assert ok(chat.delete(run.path))["status"] == "cancelled"


def test_a_fork_gets_the_files_but_not_the_run(chat):
    run = Run(chat, ECHO).answer("a")
    fork = chat.fork()
    assert fork.get("/files/run/heard").text == "a;"
    problem(fork.get(run.path), 404)
    problem(fork.post(f"{run.path}/input", {"text": "b"}), 404)
    assert run.answer("bye").file("heard") == "a;bye;"


def test_a_run_keeps_the_source_that_it_began_with(author):
    chat = author.chat(files={"game.lua": "\ufefftools.call('user_input')\r\nerror('old')"})
    run = Run(chat, path="game.lua")
    ok(author.put(f"/characters/{chat.character}/files/game.lua", content="var.new = true"))
    assert run.answer("").error == "game.lua:2: old"
    assert Run(chat, path="game.lua").result == {"new": True}


def test_cancelling_keeps_what_was_written_and_works_past_the_quota(operator):
    author = operator.tenant()
    run = Run(author.chat(), ECHO).answer("a")
    operator.limit(author, stored_bytes=1)
    wait_until(lambda: run.chat.put("/files/run/probe", content="x").status_code == 413)
    assert "stored_bytes" in problem(run.send("b"), 413)
    cancelled = ok(run.chat.delete(run.path))
    assert (cancelled["status"], cancelled["vars"], cancelled["seq"]) == ("cancelled", {"heard": ["a"]}, None)
    assert ok(run.chat.delete(run.path)) == cancelled
    assert "status is cancelled" in problem(run.send("b"), 409)
    assert run.file("heard") == "a;"


def test_a_wait_expires(operator):
    chat = operator.tenant(run_wait_seconds=0.2).chat()
    with chat.events() as events:
        run = Run(chat, ECHO)
        assert [next(events)[2]["status"] for _ in range(2)] == ["waiting", "failed"]
    assert "limit run_wait_seconds" in run.refresh().error
    assert "expired" in problem(run.send("late"), 409)


def test_status_is_on_the_conversations_stream_and_in_its_list(chat):
    with chat.events() as events:
        first = Run(chat, ECHO).answer("bye")
        assert [next(events)[1:] for _ in range(2)] == [
            ("run", {"id": first.state["id"], "status": "waiting", "turn": "start", "seq": 1}),
            ("run", {"id": first.state["id"], "status": "succeeded", "turn": "start", "seq": None}),
        ]
    second = Run(chat, ECHO)
    listed = [(run["id"], run["status"]) for run in chat.all("/runs", "runs", limit=1)]
    assert listed == [(second.state["id"], "waiting"), (first.state["id"], "succeeded")]


def test_a_player_reads_and_answers_but_neither_starts_nor_cancels(author):
    chat = author.chat()
    run = Run(chat, ECHO)
    run.chat = player = chat.via(key=author.new_key("player", conversation=chat.id))
    problem(player.post("/runs", {"source": ""}), 403)
    problem(player.delete(run.path), 403)
    assert run.refresh().answer("bye").events("user_message")[0]["text"] == "bye"
