from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.harness.clients import MEMORY, STATS, ok, problem

GOLD_50 = {f"{STATS}.agent.json": {"stats": {"gold": {"value": 50}}}}
SHARED_STATS = {"id": STATS, "scope": "user"}


def test_a_default_is_applied_once(author):
    chat = author.chat(STATS, files=GOLD_50)
    chat.call("delta_stat", name="gold", delta=-20)
    assert [chat.preload()["context"] for _ in range(2)] == ["## Stats\n- gold: 30"] * 2


def test_a_new_default_reaches_only_new_conversations(author):
    source = author.chat(MEMORY)
    earlier = author.conversation(source.character)
    source.command("memory set home Saltmarsh")
    saved = ok(source.post(f"/stores/{MEMORY}/default"))
    assert ok(author.get(f"/characters/{source.character}/files/{saved['path']}")) == {
        "memories": {"home": "Saltmarsh"}
    }
    assert author.conversation(source.character).memories() == {"home": "Saltmarsh"}
    assert earlier.memories() == {}


def test_an_agent_enabled_later_starts_from_the_default_as_it_was(author):
    chat = author.chat(MEMORY, files=GOLD_50)
    author.character(STATS, name=chat.character, files={f"{STATS}.agent.json": {"stats": {"gold": {"value": 1}}}})
    assert chat.stat("gold") == 50


def test_a_disabled_agents_data_waits_for_it(author):
    chat = author.chat(MEMORY, STATS)
    chat.command("memory set name Mara")
    author.character(STATS, name=chat.character)
    assert chat.preload()["context"] == ""
    assert "no tool 'get_memory'" in chat.refusal("get_memory", key="name")
    assert "does not list" in problem(chat.get(f"/stores/{MEMORY}"), 404)
    author.character(MEMORY, name=chat.character)
    assert chat.call("get_memory", key="name") == "Mara"


def test_put_keeps_the_order_that_it_is_given(author):
    chat = author.chat(MEMORY)
    for order in ("abc", "cab", "cxb", "b", ""):
        answer = chat.set_store(MEMORY, {"memories": dict.fromkeys(order, "v")})
        assert ("".join(chat.memories()), answer["count"]) == (order, len(order))


@pytest.mark.parametrize(
    ("store", "cause"),
    [
        ({"stats": {"HP": {"value": "lots"}}}, "stats['HP']"),
        ({"stats": {"HP": {"value": "NaN"}}}, "finite"),
        ({"stats": {"HP": 5}}, "stats['HP']"),
        ({"stats": []}, "stats is wrong"),
        ({"stat": {}}, "'stat'"),
        ({"stats": {"HP": {"value": 1}, "hp": {"value": 2}}}, "twice"),
        ({"stats": {}, "history": [{}]}, "history[0]"),
    ],
)
def test_an_invalid_store_is_refused_and_nothing_is_lost(author, store, cause):
    chat = author.chat(STATS, files=GOLD_50)
    assert cause in problem(chat.put(f"/stores/{STATS}", {"store": store}), 422)
    assert chat.stat("gold") == 50


def test_an_edit_made_meanwhile_is_not_overwritten(author):
    chat = author.chat(MEMORY)
    stale = {"If-Match": chat.get(f"/stores/{MEMORY}").headers["etag"]}
    chat.command("memory set name Mara")
    problem(chat.put(f"/stores/{MEMORY}", {"store": {}}, headers=stale), 412)
    problem(chat.patch(f"/stores/{MEMORY}", [], headers=stale), 412)
    ok(chat.put(f"/stores/{MEMORY}", {"store": {}}, headers={"If-Match": chat.read(MEMORY)["etag"]}))
    assert chat.memories() == {}


def test_a_patch_applies_whole_or_not_at_all(author):
    chat = author.chat(MEMORY)
    add = {"op": "add", "path": "/memories/a~1b", "value": "1"}

    def patch(*operations):
        return chat.patch(f"/stores/{MEMORY}", list(operations))

    assert "Operation 1" in problem(patch(add, {"op": "remove", "path": "/memories/none"}), 422)
    assert "Operation 1" in problem(patch(add, {"op": "test", "path": "/memories/a~1b", "value": "2"}), 409)
    for broken in ({}, {"op": "add"}, {"op": 1, "path": 2}, {"op": "copy", "path": "/x"}, add | {"value": 5}):
        problem(patch(broken), 422)
    assert chat.memories() == {}
    assert ok(patch(add))["store"] == {"memories": {"a/b": "1"}}


def test_a_patch_cannot_multiply_a_store(operator):
    chat = operator.tenant(large_request_bytes=100_000).chat(MEMORY)
    doubling = [{"op": "copy", "from": "/memories", "path": f"/memories/{n}"} for n in range(60)]
    assert "large_request_bytes" in problem(chat.patch(f"/stores/{MEMORY}", doubling), 413)


def test_a_copy_counts_even_if_it_shifts_the_array_that_it_came_from(operator):
    chat = operator.tenant(large_request_bytes=100_000).chat(MEMORY)
    large = {"op": "add", "path": "/list", "value": [0, "x" * 10_000]}
    copies = [{"op": "copy", "from": "/list/1", "path": "/list/0"}, {"op": "remove", "path": "/list/0"}] * 20
    assert "large_request_bytes" in problem(chat.patch(f"/stores/{MEMORY}", [large, *copies]), 413)


def test_a_patch_copies_and_moves_values(author):
    chat = author.chat(STATS, files=GOLD_50)
    patch = [
        {"op": "copy", "from": "/stats/gold", "path": "/stats/debt"},
        {"op": "replace", "path": "/stats/debt/value", "value": 7},
        {"op": "move", "from": "/stats/gold", "path": "/stats/coins"},
    ]
    assert ok(chat.patch(f"/stores/{STATS}", patch))["store"]["stats"] == {"debt": {"value": 7}, "coins": {"value": 50}}
    for source in ("/stats/none", "/history/-", "stats", 5, None):
        assert "Operation 0" in problem(chat.patch(f"/stores/{STATS}", [patch[0] | {"from": source}]), 422)


def test_a_full_store_refuses_new_items_but_not_changes_or_deletions(operator):
    chat = operator.tenant(store_items=2).chat(MEMORY)
    chat.command("memory set a 1\nmemory set b 2")
    assert "store_items" in chat.refusal("set_memory", key="c", value="3")
    assert "store_items" in problem(
        chat.put(f"/stores/{MEMORY}", {"store": {"memories": dict.fromkeys("abc", "")}}), 413
    )
    chat.command("memory set a 9\nmemory delete b\nmemory set c 3")
    assert chat.memories() == {"a": "9", "c": "3"}


def test_two_conversations_writing_one_user_scoped_store_lose_nothing(author):
    character = author.character(SHARED_STATS, files=GOLD_50)
    chats = [author.conversation(character, user="ann") for _ in range(2)]
    with ThreadPoolExecutor(8) as threads:
        list(threads.map(lambda chat: chat.call("delta_stat", name="gold", delta=1), chats * 20))
    assert [chat.stat("gold") for chat in chats] == [90, 90]
    assert [change["value"] for change in chats[0].store(STATS)["history"]] == list(range(51, 91))
    assert author.conversation(character, user="ann").stat("gold") == 90
    assert author.conversation(character, user="bob").stat("gold") == 50


def test_a_user_scoped_store_does_not_rewind_unless_there_is_no_user(author):
    character = author.character(SHARED_STATS, files=GOLD_50)
    for user, after_rewind, scope in (("ann", 40, "user"), (None, 50, "conversation")):
        chat = author.conversation(character, user=user)
        chat.at("t1").call("delta_stat", name="gold", delta=-10)
        chat.move_head("start")
        assert (chat.stat("gold"), chat.read(STATS)["scope"]) == (after_rewind, scope)


def test_changing_scope_neither_moves_nor_deletes_data(author):
    chat = author.chat(STATS, user="ann")
    chat.command("stats set own 1")
    author.character(SHARED_STATS, name=chat.character)
    chat.command("stats set shared 2")
    assert list(chat.store(STATS)["stats"]) == ["shared"]
    author.character(STATS, name=chat.character)
    assert list(chat.store(STATS)["stats"]) == ["own"]
