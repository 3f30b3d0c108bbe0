import json
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from threading import Event

import pytest

from storystate.contracts.tracking import EndPass
from storystate.storage.redis.transaction import Transaction
from storystate_workers.operations.tracking import end_pass
from storystate_workers.work import Work
from tests.chat.frontend import ask, assistant, client_tool, hero, hit, result_of, user
from tests.harness.clients import MEMORY, RANDOM, STATS, Operator, ok, problem, tool_call
from tests.harness.inside import as_worker
from tests.harness.processes import Deployment, wait_until
from tests.harness.provider import MODEL, After, Refuse, Say, ScriptedProvider, calling
from tests.tracking.passes import AFTER, call, damage, ended, faults, findings, offered, past_its_first_job, status

TAB = """/**
 * @agent my.tab
 * @tool charge
 * @tool-params {"type": "object", "properties": {"crowns": {"$ref": "#/$defs/n"}}, "$defs": {"n": {"type": "integer"}}}
 */
export function onToolCall(name, { crowns }, store) {
  store.owed = crowns;
  if (crowns < 0) throw new Error("No refunds.");
}
"""
TOLL = """/**
 * @agent my.toll
 * @api studio.tools
 */
const charge = (studio, delta) => studio.tools.call("delta_stat", { name: "HP", delta });
export async function onMessage(text, store, studio) {
  if (text === "Cross.") await charge(studio, -1);
}
export async function onReply(text, store, studio) {
  await charge(studio, -2);
  if (text !== "You pay.") throw new Error("The bridge is free.");
}
"""


@pytest.fixture
def chat(author):
    return hero(author, options=AFTER)


@pytest.fixture
def held(chat, provider):
    """A turn whose pass has been asked for, and the event that lets the model answer it."""
    go_on = Event()
    provider.script("Ouch.", After(go_on, findings(damage(5))))
    turn = ask(chat, "Fight.", stream=True).turn
    wait_until(lambda: provider.open_requests == 1 and len(provider.requests) == 2)
    yield turn, go_on
    go_on.set()


def test_the_reply_has_no_tools_and_does_not_wait_for_its_pass(chat, provider, held):
    turn, go_on = held
    reply, tracking = provider.requests
    assert ("tools" in reply, "tools" in tracking, status(chat, turn), chat.stat("HP")) == (False, False, "pending", 50)
    assert tracking["messages"][-1]["content"] == "## Stats\n- HP: 50\n\n## Exchange\nPlayer: Fight.\nReply: Ouch."
    go_on.set()
    assert (ended(chat, turn), chat.stat("HP")) == ("done", 45)
    with chat.events(0) as events:
        told = islice((data for _, kind, data in events if kind == "tracking"), 2)
        assert list(told) == [{"turn": turn, "tracking": each} for each in ("pending", "done")]


@pytest.mark.parametrize("child", ["reply", "preload", "fork"])
def test_a_child_waits_for_the_pass(deployment, author, chat, provider, held, child):
    provider.script("Next.", findings())
    begin = {
        "reply": lambda: ask(chat, "Fight.", assistant("Ouch."), "Again.") and json.dumps(provider.requests[2]),
        "preload": lambda: chat.at("next").preload()["context"],
        "fork": lambda: chat.fork().preload()["context"],
    }[child]
    with ThreadPoolExecutor() as threads:
        context = past_its_first_job(deployment, author, threads, begin)
        # Other work on the conversation is not held up meanwhile.
        chat.command("stats set gold 1")
        held[1].set()
    assert "HP: 45" in context.result()


def test_a_swipe_does_not_wait_and_each_keeps_its_own_changes(chat, provider, held):
    first, go_on = held
    provider.script("Ow.", findings(damage(1)))
    second = ask(chat, "Fight.").turn
    assert ended(chat, second) == "done"
    go_on.set()
    assert (ended(chat, first), chat.head(), chat.stat("HP"), chat.at(first).stat("HP")) == ("done", second, 49, 45)


def test_a_write_that_is_acknowledged_during_the_pass_wins(author, provider):
    chat, go_on = hero(author, MEMORY, options=AFTER), Event()
    calls = damage(5), call("set_memory", key="room", value="red"), call("set_memory", key="food", value="soup")
    provider.script("Ouch.", After(go_on, findings(*calls)))
    turn = ask(chat, "Fight.").turn
    wait_until(lambda: len(provider.requests) == 2, "the pass to begin")
    chat.command("stats delta HP 100\nmemory set room blue")
    go_on.set()
    assert (ended(chat, turn), chat.stat("HP"), chat.memories()) == ("done", 145, {"room": "blue", "food": "soup"})


def test_a_pass_whose_turn_is_discarded_is_called_off(chat, provider, held):
    ok(chat.delete(f"/turns/{held[0]}"))
    wait_until(lambda: provider.open_requests == 0)
    assert (chat.head(), chat.stat("HP")) == ("start", 50)


def test_the_late_answer_of_an_earlier_pass_does_not_end_the_pending_one(deployment, author, chat, held):
    turn, go_on = held

    async def answer_late(services, caller):
        work = Work(services, caller, chat.id, Transaction(), None)
        await end_pass(work, EndPass(turn, "earlier", findings(damage(20))))
        await work._opened.save(work.transaction)
        await work.transaction.commit(services.database)

    as_worker(deployment, author, answer_late)
    go_on.set()
    assert (ended(chat, turn), chat.stat("HP")) == ("done", 45)


def test_a_continued_reply_is_not_tracked_twice(chat, provider):
    provider.script("It swings", findings(damage(5)), " and hits.", findings())
    ended(chat, ask(chat, "Fight.").turn)
    ended(chat, ask(chat, "Fight.", assistant("It swings")).turn)
    assert provider.requests[-1]["messages"][-1]["content"].endswith("## Exchange\nReply:  and hits.")


def test_the_pass_covers_every_writing_tool_and_authors_too(author, provider):
    agents = [f"studio.{name}" for name in ("quest-log", "todo-list", "npc-tracker", "location", "event-tracker")]
    chat = hero(
        author, *agents, RANDOM, "my.tab", {"id": MEMORY, "track": False}, files={"agents/tab.js": TAB}, options=AFTER
    )
    chat.command("memory set secret untracked")
    chat.call("add_quest", title="Rats", description="")
    calls = [
        *(call("complete_quest", id="rats"), call("add_todo", content="Rest"), call("update_npc", name="Pim")),
        *(
            call("move_to", location="Inn"),
            call("add_event", description="Dawn", duration="2h"),
            call("charge", crowns=3),
        ),
    ]
    provider.script("Ouch.", findings(*calls, call("set_memory", key="a", value="b"), call("roll_dice", query="d6")))
    assert ended(chat, ask(chat, "Fight.").turn) == "done"
    assert set(offered(provider.requests[1])) == {
        *("set_stat", "delta_stat", "add_quest", "complete_quest", "fail_quest", "add_todo", "update_todo"),
        *("remove_todo", "update_npc", "remove_npc", "move_to", "advance_time", "set_date", "add_event"),
        *("remove_event", "charge"),
    }
    assert "untracked" not in json.dumps(provider.requests[1])
    assert all(word in chat.preload()["context"] for word in ("[completed] Rats", "Rest", "Pim", "Inn", "Dawn"))
    assert (chat.store("my.tab"), chat.memories()) == ({"owed": 3}, {"secret": "untracked"})
    assert "'set_memory'" in faults(chat)


def test_both_tells_the_pass_what_was_done_and_does_not_do_it_again(author, provider):
    chat = hero(author)
    provider.script(*hit(5, "Ouch."), findings(call("delta_stat", name="HP", delta=-5, reason="club"), damage(1)))
    assert ended(chat, ask(chat, "Fight.", headers={"StoryState-Tracking": "both"}).turn) == "done"
    assert (
        'delta_stat {"name": "HP", "delta": -5}' in provider.requests[-1]["messages"][-1]["content"],
        chat.stat("HP"),
    ) == (True, 44)


def test_a_call_that_the_reply_made_once_may_have_happened_twice(author, provider):
    chat = hero(author, options={"tracking": "both"})
    provider.script(*hit(5, "Two blows."), findings(damage(5), damage(5)))
    assert (ended(chat, ask(chat, "Fight.").turn), chat.stat("HP")) == ("done", 40)


def test_the_pass_does_not_repeat_what_the_replys_hooks_did(author, provider):
    chat = hero(author, {"id": "my.toll", "tools": ["delta_stat"]}, files={"agents/toll.js": TOLL}, options=AFTER)
    provider.script("You pay.", findings(damage(1), damage(2), damage(5)))
    assert (ended(chat, ask(chat, "Cross.").turn), chat.stat("HP")) == ("done", 42)
    assert 'delta_stat {"name":"HP","delta":-2}' in provider.requests[-1]["messages"][-1]["content"]

    # Neither the last reply's calls count now, nor the one that its hook's failure took back.
    provider.script("You fall.", findings(damage(1), damage(2)))
    assert (ended(chat, ask(chat, "Cross.", assistant("You pay."), "Jump.").turn), chat.stat("HP")) == ("done", 39)


@pytest.mark.parametrize(("is_resumed", "hp"), [(True, 47), (False, 46)])
def test_a_hooks_call_counts_after_a_handover_only_if_the_reply_goes_on(author, provider, is_resumed, hp):
    chat = hero(author, {"id": "my.toll", "tools": ["delta_stat"]}, files={"agents/toll.js": TOLL}, options=AFTER)
    provider.script(calling(knock := tool_call("knock")), "You pay.", findings(damage(1)))
    ask(chat, "Cross.", tools=[client_tool("knock")])
    handed_over = {"role": "assistant", "content": None, "tool_calls": [knock]}
    history = ["Cross.", handed_over, result_of(knock, "It opens."), *([] if is_resumed else ["Jump."])]
    turn = ask(chat, *history, tools=[client_tool("knock")]).turn
    assert (ended(chat, turn), chat.stat("HP")) == ("done", hp)


@pytest.mark.parametrize("wrapped", ["```json\n{}\n```", "<think>Maybe {so}.</think> Here: {} That is all."])
def test_json_is_found_among_other_words(chat, provider, wrapped):
    provider.script("Ouch.", wrapped.replace("{}", findings(damage(5))))
    assert (ended(chat, ask(chat, "Fight.").turn), chat.stat("HP")) == ("done", 45)


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        ("The player was hurt.", "not JSON"),
        (findings(damage(5))[:-2], "not valid JSON"),
        ('{"calls": "none"}', "wrong shape"),
        (findings(call("fly")), "no tool 'fly'"),
        (findings(call("delta_stat", name="HP", delta="much")), "must be a number"),
        (Say(findings(damage(5)), finish="length"), "cut off"),
        (Refuse(402), "credit"),
    ],
)
def test_a_bad_answer_fails_the_pass_alone_and_it_can_be_run_again(chat, provider, answer, cause):
    provider.script("Ouch.", answer, findings(damage(5)))
    turn = ask(chat, "Fight.").turn
    assert (ended(chat, turn), chat.stat("HP"), chat.texts()) == ("failed", 50, ["Fight.", "Ouch."])
    assert cause in faults(chat)
    for _ in range(2):
        assert (ok(chat.post(f"/turns/{turn}/track"))["tracking"], chat.stat("HP")) == ("done", 45)


def test_a_call_that_fails_leaves_nothing_and_the_others_apply(author, provider):
    chat = hero(author, "my.tab", files={"agents/tab.js": TAB}, options=AFTER)
    provider.script("Ouch.", findings(call("charge", crowns=-1), damage(5)))
    assert (ended(chat, ask(chat, "Fight.").turn), chat.stat("HP"), chat.store("my.tab")) == ("done", 45, {})
    assert "No refunds." in faults(chat)


def test_a_frontend_that_asks_the_model_itself_can_have_a_turn_tracked(author, provider):
    chat = hero(author)
    chat.at("t1").preload()
    assert "no messages" in problem(chat.post("/turns/t1/track"), 409)
    chat.at("t1").say(assistant("Welcome."), user("Fight."), assistant("Ouch."))
    provider.script(findings(damage(5)))
    assert (status(chat, "t1"), ok(chat.post("/turns/t1/track", {"model": "large"}))["tracking"]) == (None, "done")
    assert (chat.stat("HP"), provider.requests[0]["model"]) == (45, "large")
    assert provider.requests[0]["messages"][-1]["content"].endswith("## Exchange\nPlayer: Fight.\nReply: Ouch.")
    chat.at("t2").preload()
    assert "'t2' follows" in problem(chat.post("/turns/t1/track"), 409)
    problem(chat.post("/turns/nowhere/track"), 404)


def test_its_tokens_count_and_it_takes_the_characters_model(operator, author, provider):
    chat = hero(author, options=AFTER | {"trackingModel": "large"})
    operator.limit(author, model_tokens_per_day=300)
    provider.script("Ouch.", findings(), "Ow.")
    assert [ended(chat, ask(chat, "Fight.").turn) for _ in range(2)] == ["done", "failed"]
    assert [request["model"] for request in provider.requests] == [MODEL, "large", MODEL]
    assert "model_tokens_per_day" in faults(chat)


def test_a_schema_that_is_refused_is_asked_for_once(chat, provider):
    def answer(request):
        kind = request.get("response_format", {}).get("type")
        return {None: "Ouch.", "json_object": findings(damage(5))}.get(kind, Refuse(400, {"error": "No json_schema."}))

    provider.fallback = answer
    assert [ended(chat, ask(chat, "Fight.").turn) for _ in range(2)] == ["done", "done"]
    assert (len(provider.requests), chat.stat("HP")) == (5, 45)


def test_a_long_exchange_is_cut_to_the_models_window(chat, provider):
    too_long = Refuse(400, {"error": {"message": "The maximum context length is 4096 tokens."}})
    provider.script(f"It begins. {'Rain. ' * 5000}It ends.")
    provider.fallback = lambda request: too_long if len(json.dumps(request["messages"])) > 16_000 else findings()
    assert ended(chat, ask(chat, "Fight.").turn) == "done"
    assert all(words in provider.requests[-1]["messages"][-1]["content"] for words in ("Fight.", "begins", "It ends."))


def test_calls_that_were_not_asked_for_do_not_run_beside_the_pass(chat, provider):
    provider.script(calling(tool_call("delta_stat", name="HP", delta=-5), text="Ouch."), findings(damage(5)))
    assert (ended(chat, ask(chat, "Fight.").turn), chat.stat("HP")) == ("done", 45)


@pytest.fixture
def own(tmp_path):
    with Deployment(tmp_path, apis=2, tracking_seconds=0.5) as deployment, ScriptedProvider() as provider:
        operator = Operator(deployment.url)
        author = operator.tenant()
        yield deployment, author, provider.attach(operator, author)


def test_a_pass_that_a_child_has_stopped_waiting_for_never_applies_and_all_processes_learn(own):
    deployment, author, provider = own
    chat, go_on = hero(author), Event()
    provider.script(
        Refuse(400, {"error": "This model does not support tools"}),
        "Ouch.",
        After(go_on, findings(damage(5))),
        "Next.",
        findings(),
    )
    first = ask(chat, "Fight.").turn
    wait_until(lambda: len(provider.requests) == 3)
    assert chat.post(f"/turns/{first}/track").status_code == 202
    second = ask(chat.via(deployment.urls[1]), "Fight.", assistant("Ouch."), "Again.").turn
    go_on.set()
    wait_until(lambda: ended(chat, second) and not deployment.redis.zcard("ss:chat:passes"))
    assert (status(chat, first), chat.stat("HP"), chat.at(first).stat("HP")) == ("failed", 50, 50)
    assert ("TRACKING_SECONDS" in faults(chat), "tools" in provider.requests[3]) == (True, False)


@pytest.mark.long
def test_a_pass_applies_once_though_its_worker_and_the_api_are_killed(own):
    deployment, author, provider = own
    chat = author.conversation(author.character({"id": STATS, "scope": "user"}, options=AFTER), user="tam")
    provider.script("Ouch.", After(Event(), "Never."))
    provider.fallback = lambda _: findings(damage(5))
    turn = ask(chat, "Fight.").turn
    wait_until(lambda: len(provider.requests) == 2)
    deployment.workers[0].kill()
    deployment.apis[0].kill()
    deployment.add_worker(), deployment.add_worker()
    chat = chat.via(deployment.urls[1])
    wait_until(lambda: not deployment.redis.zcard("ss:chat:passes"))
    assert (status(chat, turn), chat.stat("HP")) == ("done", -5)
