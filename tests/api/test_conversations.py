import pytest

from tests.harness.clients import STATS, Api, ok, problem, unique

GREETINGS = ["Welcome, {{user}}.", "You again, {{user}}? I am {{char}}."]
TAM = {"name": "Tam", "description": "A tinker."}


@pytest.fixture
def mara(author):
    config = {"name": "Mara", "greetings": GREETINGS, "agents": [STATS]}
    files = {f"{STATS}.agent.json": '{"stats": {"gold": {"value": 100}}}'}
    return ok(author.put(f"/characters/{unique('mara')}", {"config": config, "files": files}))["id"]


def test_each_greeting_is_a_swipe_at_the_start(author, mara):
    chat = author.conversation(mara, persona=TAM, greeting=1)
    turns = [(turn["id"], turn["parent"]) for turn in ok(chat.get("/turns"))["turns"]]
    assert turns == [("start", None), ("greeting-0", "start"), ("greeting-1", "start")]
    assert (chat.head(), chat.texts(), chat.stat("gold")) == ("greeting-1", ["You again, Tam? I am Mara."], 100)
    chat.at("t1").say("It is me.")
    chat.call("delta_stat", name="gold", delta=-5)
    chat.move_head("greeting-0")
    assert (chat.texts(), chat.stat("gold"), chat.at("start").texts()) == (["Welcome, Tam."], 100, [])
    fork = chat.fork(turn="t1")
    assert (fork.texts(), fork.stat("gold")) == (["You again, Tam? I am Mara.", "It is me."], 95)
    assert ok(fork.get())["persona"] == TAM


def test_without_a_greeting_the_story_is_empty(author, mara):
    chat = author.conversation(mara)
    assert (chat.head(), chat.texts(), ok(chat.get())["persona"]) == ("start", [], None)
    assert author.conversation(mara, greeting=0).texts() == ["Welcome, User."]


def test_a_greeting_that_does_not_exist_makes_no_conversation(author, mara):
    assert "from 0 to 1" in problem(author.put("/conversations/c", {"character": mara, "greeting": 2}), 422)
    assert "has none" in problem(author.put("/conversations/c", {"character": author.character(), "greeting": 0}), 422)
    assert author.get("/conversations/c").status_code == 404


def test_a_repeat_changes_nothing_and_a_contradiction_is_refused(author, mara):
    body = {"character": mara, "persona": TAM, "greeting": 0}
    assert ok(author.put("/conversations/c", body)) == ok(author.put("/conversations/c", body))
    assert "greeting" in problem(author.put("/conversations/c", body | {"greeting": 1}), 409)
    assert "PATCH" in problem(author.put("/conversations/c", body | {"persona": {"name": "Ann"}}), 409)


def test_a_persona_is_changed_and_cleared(author, mara):
    chat = author.conversation(mara, persona=TAM, user="tam")
    player = chat.via(key=author.new_key("player", user="tam"))
    assert ok(player.patch("", {}))["persona"] == TAM
    ok(player.patch("", {"persona": {"name": "Ann"}}))
    assert ok(chat.get())["persona"] == {"name": "Ann"}
    assert "greeting" in problem(player.patch("", {"greeting": 1}), 422)
    assert "persona.name" in problem(player.patch("", {"persona": {"name": " "}}), 422)
    assert ok(player.patch("", {"persona": None}))["persona"] is None
    assert chat.via(key=author.new_key("player", user="ann")).patch("", {"persona": TAM}).status_code == 404


def test_the_service_makes_an_id_once_for_each_users_idempotency_key(author, mara):
    def begin(api, **headers):
        return ok(api.post("/conversations", {"character": mara}, headers=headers))

    ann, bob = (Api(author.url, author.new_key("player", user=name)) for name in ("ann", "bob"))
    once = {"Idempotency-Key": "1"}
    assert begin(ann, **once) == begin(ann, **once)
    assert len({each["id"] for each in (begin(ann, **once), begin(bob, **once), begin(ann), begin(ann))}) == 4
    assert [each["user"] for each in author.all("/conversations", "conversations", user="bob")] == ["bob"]
    bound = Api(author.url, author.new_key("player", conversation="c"))
    assert "PUT" in problem(bound.post("/conversations", {"character": mara}), 403)
