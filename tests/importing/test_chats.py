import json

import pytest

from tests.chat.frontend import ask, assistant
from tests.harness.clients import STATS, ok, problem

HEADER = {"user_name": "Tam", "character_name": "Odile", "chat_metadata": {}}
LINES = [
    {"name": "Odile", "is_user": False, "mes": "Come in.", "send_date": "May 2, 2024 3:07pm"},
    {"name": "Tam", "is_user": True, "mes": "A bed,\u2028please.", "send_date": "2024-05-02T17:08:00.000+02:00"},
    {
        "name": "Odile",
        "mes": "Five gold.",
        "send_date": 1714662600000,
        "swipes": ["We are full.", "Fiev gold.", "Sleep in the barn."],
        "swipe_id": 1,
        "swipe_info": [{"send_date": "2024-5-2 @15h 09m 30s 120ms"}],
    },
    {"name": "System", "is_system": True, "mes": "Night falls.", "swipes": [], "swipe_id": 3},
]
TEXTS = [line["mes"] for line in LINES]


def jsonl(*lines, end="\n"):
    return "".join(json.dumps(line, ensure_ascii=False) + end for line in lines).encode()


@pytest.fixture
def chat(author):
    return author.chat(STATS, files={f"{STATS}.agent.json": {"stats": {"gold": {"value": 50}}}})


def test_swipes_become_turns_with_one_parent(chat):
    assert ok(chat.post("/import", content=jsonl(HEADER, *LINES))) == {"turn": "m3.0", "turns": 6, "messages": 4}
    assert {turn["id"]: turn["parent"] for turn in chat.all("/turns", "turns")} == {
        "start": None,
        "m0.0": "start",
        "m1.0": "m0.0",
        "m2.0": "m1.0",
        "m2.1": "m1.0",
        "m2.2": "m1.0",
        "m3.0": "m2.1",
    }
    assert chat.texts() == TEXTS
    chat.move_head("m2.0")
    assert [(each["role"], each["name"], each["time"]) for each in chat.all("/messages", "messages")] == [
        ("assistant", "Odile", "2024-05-02T15:07:00Z"),
        ("user", "Tam", "2024-05-02T15:08:00Z"),
        ("assistant", "Odile", "2024-05-02T15:09:30Z"),
    ]
    last = chat.all("/messages", "messages", turn="m3.0")
    assert (last[2]["time"], last[3]["role"]) == ("2024-05-02T15:10:00Z", "system")


def test_an_imported_chat_goes_on_like_any_other(chat):
    chat.command("stats delta gold -5")
    ok(chat.post("/import", content=jsonl(*LINES)))
    chat.at("next").say("Good night.")
    chat.command("stats delta gold -5")
    assert (chat.texts(), chat.stat("gold")) == ([*TEXTS, "Good night."], 40)
    fork = chat.fork(turn="m2.2")
    assert (fork.texts(), fork.stat("gold")) == ([*TEXTS[:2], "Sleep in the barn."], 45)
    ok(chat.delete("/turns/m2.0"))
    chat.move_head("start")
    assert chat.texts() == []


def test_the_chat_endpoint_finds_an_imported_swipe_from_a_clients_history(chat, provider):
    ok(chat.post("/import", content=jsonl(*LINES)))
    provider.script("It is.")
    answer = ask(chat, assistant(TEXTS[0]), TEXTS[1], assistant("Sleep in the barn."), "Is it dry?")
    assert answer.parent == "m2.2"
    assert chat.texts() == [*TEXTS[:2], "Sleep in the barn.", "Is it dry?", "It is."]


def test_imported_messages_can_be_searched(chat):
    ok(chat.post("/import", content=jsonl(*LINES)))
    assert [hit["id"] for hit in ok(chat.get("/search", q="five gold"))["hits"]][:1] == ["m2.1"]
    assert ok(chat.get("/search", q="barn"))["total"] == 0


def test_a_file_saved_on_windows_reads_the_same(chat):
    ok(chat.post("/import", content=b"\xef\xbb\xbf" + jsonl(HEADER, *LINES, end="\r\n\r\n")))
    assert chat.texts() == TEXTS


def test_a_chat_is_imported_once(chat):
    options = {"content": jsonl(*LINES), "headers": {"Idempotency-Key": "once"}}
    assert ok(chat.post("/import", **options)) == ok(chat.post("/import", **options))
    assert "new conversation" in problem(chat.post("/import", content=jsonl(*LINES)), 409)
    assert chat.texts() == TEXTS


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (jsonl(HEADER, *LINES)[:-9], "Line 5 of the chat is not valid JSON"),
        (jsonl(HEADER, LINES[0], {"role": "user", "content": "Hi"}), "Line 3"),
        (json.dumps([LINES[0], 5]).encode(), "Item 2"),
        (jsonl(HEADER), "no messages"),
        (jsonl(*LINES).decode().encode("utf-16"), "UTF-16"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_chat_names_the_cause_and_adds_nothing(chat, content, cause):
    assert cause in problem(chat.post("/import", content=content), 422)
    assert (chat.head(), chat.texts()) == ("start", [])


def test_a_chat_that_is_too_long_for_one_request_goes_in_parts(chat):
    assert "before line 5001" in problem(chat.post("/import", content=jsonl({"mes": ""}) * 5_001), 413)
    for part in (LINES[:3], LINES[3:]):
        answer = ok(chat.post("/import?append=true", content=jsonl(*part)))
    assert (answer["turn"], chat.texts()) == ("m3.0", TEXTS)
    chat.move_head("m2.0")
    assert "'m3.0'" in problem(chat.post("/import?append=true", content=jsonl(LINES[3])), 409)


def test_a_chat_counts_towards_the_tenants_quota(operator):
    chat = operator.tenant(stored_bytes=5000).chat()
    assert "stored_bytes" in problem(chat.post("/import", content=jsonl(*LINES * 20)), 413)
    assert chat.texts() == []


def test_a_date_may_be_in_seconds_or_lost(chat):
    line = {"mes": "A", "send_date": 1714662600, "swipes": ["B", "A"], "swipe_info": [{"send_date": "Invalid date"}]}
    ok(chat.post("/import", content=jsonl(line)))
    assert [ok(chat.get("/messages", turn=turn))["messages"][0]["time"] for turn in ("m0.0", "m0.1")] == [
        "2024-05-02T15:10:00Z"
    ] * 2


def as_chub_writes(line):
    swipes = [{"message": text} for text in line.get("swipes", ())]
    return line | {"mes": {"message": line["mes"], "id": 7}, "swipes": swipes}


@pytest.mark.parametrize(
    "content",
    [
        pytest.param(json.dumps([HEADER, *LINES], indent=2).encode(), id="array"),
        pytest.param(jsonl(HEADER, *map(as_chub_writes, LINES)), id="chub"),
        pytest.param(jsonl(*LINES[:2], LINES[2] | {"swipe_id": 1.0, "send_date": 1.7e12}, LINES[3]), id="decimals"),
    ],
)
def test_a_chat_as_other_programs_write_it(chat, content):
    assert ok(chat.post("/import", content=content)) == {"turn": "m3.0", "turns": 6, "messages": 4}
    assert chat.texts() == TEXTS


def test_what_a_chat_loses_is_named(chat):
    header = HEADER | {"chat_metadata": {"note_prompt": "Be brief."}}
    line = {"mes": "Hi \ud83d, 😀 \\ud83d", "send_date": "03/04/2024", "extra": {"image": "a.png"}}
    half, date, rest = ok(chat.post("/import", content=f"{json.dumps(header)}\n{json.dumps(line)}".encode()))["notes"]
    assert chat.texts() == ["Hi \ufffd, 😀 \\ud83d"]
    assert "U+FFFD" in half
    assert "line 2 ('03/04/2024')" in date
    assert "author's note, pictures" in rest
