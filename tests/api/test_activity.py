from itertools import islice

from tests.harness.clients import MEMORY, STATS, ok, tool_call

DEBUG_STATS = {"id": STATS, "debug": True}


def test_the_log_has_only_debug_agents_newest_first_and_does_not_rewind(author):
    chat = author.chat(DEBUG_STATS, MEMORY)
    chat.at("t1").command("stats set HP 20\nmemory set a b")
    chat.refusal("delta_stat", name="HP", delta="lots")
    chat.preload()
    chat.move_head("start")
    log = ok(chat.get("/log"))
    assert [(entry["path"], entry["name"], entry["args"], entry["ok"]) for entry in log["entries"]] == [
        ("model", "delta_stat", {"name": "HP", "delta": "lots"}, False),
        ("user", "stats", "set HP 20", True),
    ]
    assert log["entries"][1]["result"] == "HP is now 20 (a new stat)."
    assert log["injections"] == {STATS: "## Stats\n- HP: 20"}


def test_the_log_keeps_the_latest_hundred(author):
    chat = author.chat(DEBUG_STATS)
    for batch in (range(70), range(70, 140)):
        chat.calls(*(tool_call("set_stat", name="n", value=n) for n in batch))
    assert [entry["args"]["value"] for entry in ok(chat.get("/log"))["entries"]] == list(range(139, 39, -1))


def test_events_arrive_live_and_resume_after_the_last_id(author):
    chat = author.chat(STATS, MEMORY)
    chat.command("stats set HP 1")
    with chat.events() as events:
        chat.at("t1").command("memory set a b")
        first, second = islice(events, 2)
    assert (first[1:], second[1:]) == (("store", {"agent": MEMORY, "turn": "t1"}), ("head", {"turn": "t1"}))
    chat.move_head("start")
    with chat.events(first[0]) as events:
        assert list(islice(events, 2)) == [second, (second[0] + 1, "head", {"turn": "start"})]


def test_a_reader_that_cannot_resume_is_told_to_start_over(author):
    chat = author.chat(STATS)
    with chat.events(500) as events:
        assert next(events) == (0, "reset", {})


def test_the_stream_ends_when_its_conversation_is_deleted(author):
    chat = author.chat(STATS)
    with chat.events() as events:
        ok(chat.delete())
        assert list(events) == []
