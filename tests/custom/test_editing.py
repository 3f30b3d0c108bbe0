from tests.custom.sources import agent_file
from tests.harness.clients import ok, problem


def check(author, character, path, source):
    return author.post(f"/characters/{character}/check", {"path": path, "source": source})


def test_every_starter_that_is_offered_passes_the_check(author):
    character, offered = author.character(), ok(author.get("/languages"))["languages"]
    assert {language["name"] for language in offered} >= {"javascript", "typescript", "python", "lua"}
    for language in offered:
        starters = language["starters"]
        for kind in ("plain", "composable"):
            checked = ok(check(author, character, f"agents/a{language['suffix']}", starters[kind]))
            assert checked == {"agent": starters["agent"], "diagnostics": []}
    declared = {language["declarations"]["path"] for language in offered if language["declarations"]}
    assert declared == {"agents/studio.d.ts", "agents/studio.pyi"}


def test_checking_a_file_sees_the_characters_libraries_and_saves_nothing(author):
    character = author.character(files={"agents/lib/dice.js": "var dice = {}"})
    before = ok(author.get(f"/characters/{character}"))
    ((path, source),) = agent_file("javascript", "t.a", "@lib dice", "dice.sides;\ndice.roll();").items()
    (found,) = ok(check(author, character, path, source))["diagnostics"]
    assert (found["path"], found["line"], found["message"]) == (path, 6, "TypeError: not a function")
    assert ok(author.get(f"/characters/{character}")) == before


def test_only_an_agent_file_of_a_known_character_can_be_checked(author):
    assert "not an agent file" in problem(check(author, author.character(), "agents/lib/dice.js", ""), 422)
    assert "no character" in problem(check(author, "nobody", "agents/a.js", ""), 404)
