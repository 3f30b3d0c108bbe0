from tests.harness.clients import STATS, ok, problem


def test_a_token_plays_as_its_user(author):
    hero, other = author.character(STATS), author.character(STATS)
    ann = author.token("ann", characters=[hero])
    made = ok(ann.post("/conversations", {"character": hero}))
    assert made["user"] == "ann"
    problem(ann.post("/conversations", {"character": other}), 403)
    problem(author.token("bob").get(f"/conversations/{made['id']}"), 404)
    ok(author.delete("/users/ann/tokens"))
    problem(ann.get(f"/conversations/{made['id']}"), 401)
