"""What an editor needs: to create without replacing, to try a patch, and to fetch only what has changed."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.harness.clients import MEMORY, STATS, ok, problem

CREATE_ONLY = {"If-None-Match": "*"}
TRACKER = "studio.event-tracker"


@pytest.mark.parametrize("route", ["/characters/{0.character}/files/.lore.txt", "/conversations/{0.id}/files/run/a"])
def test_only_one_of_several_rivals_creates_a_file(author, route):
    route = route.format(author.chat())
    with ThreadPoolExecutor() as threads:
        answers = threads.map(lambda text: author.put(route, content=text, headers=CREATE_ONLY), "abcd")
    statuses = [answer.status_code for answer in answers]
    assert sorted(statuses) == [200, 412, 412, 412]
    assert author.get(route).text == "abcd"[statuses.index(200)]


def test_a_character_is_not_replaced_by_a_request_to_create_it(author):
    ok(author.put("/characters/mara", {"config": {"name": "First"}}, headers=CREATE_ONLY))
    problem(author.put("/characters/mara", {"config": {"name": "Second"}}, headers=CREATE_ONLY), 412)
    card = {"spec": "chara_card_v2", "data": {"name": "Third"}}
    problem(author.post("/characters/mara/import", card, headers=CREATE_ONLY), 412)
    assert ok(author.get("/characters/mara"))["config"] == {"name": "First"}
    ok(author.post("/characters/other/import", card, headers=CREATE_ONLY))


@pytest.mark.parametrize("scope", ["conversation", "user"])
def test_a_preview_shows_a_patch_s_effect_and_has_none(author, scope):
    chat = author.chat({"id": TRACKER, "scope": scope}, user="ada")
    chat.command("add-offset 5m\nadd-offset 7m")
    before = chat.read(TRACKER)
    patch = [{"op": "remove", "path": "/log/0"}]
    shown = ok(chat.patch(f"/stores/{TRACKER}", patch, params={"preview": True, "turn": "trial"}))
    assert shown["view"]["elapsed_minutes"] == 7
    assert chat.read(TRACKER) == before
    problem(chat.put("/head", {"turn": "trial"}), 404)


def test_a_list_leaves_out_the_stores_that_are_known(author):
    chat = author.chat(MEMORY, STATS)
    known = [f"{store['agent']}:{store['etag']}" for store in ok(chat.get("/stores"))["stores"]]
    assert ok(chat.get("/stores", known=known))["stores"] == []
    chat.command("stats set gold 5")
    assert ok(chat.get("/stores", known=known))["stores"] == [chat.read(STATS)]
