import io

import pytest
from PIL import Image

from tests.harness.clients import Api, ok, problem
from tests.importing.files import card, picture, send


@pytest.fixture
def player(author):
    return Api(author.url, author.new_key("player", user="tam"))


def test_a_player_sees_the_front_of_a_card_and_its_picture_without_the_definition(author, player):
    credits_ = {"tags": ["inn"], "creator": "The guild", "creator_notes": "Gentle."}
    ok(send(author, picture(chara=card(first_mes="Hi.{{// a secret}}", **credits_)) + b"after the end", "the inn"))
    assert ok(player.get("/characters/the inn/profile")) == credits_ | {
        "id": "the inn",
        "name": "Odile",
        "greetings": ["Hi."],
        "creator_notes_multilingual": {},
        "avatar": "/v1/characters/the%20inn/avatar",
    }
    assert player.get("/characters/the inn/avatar").content == picture()


def test_an_author_reads_the_greetings_with_their_macros(author):
    ok(send(author, card(first_mes="Hi, {{user}}.{{// a secret}}", character_version="1.2")))
    assert ok(author.get("/characters/odile/front")) == {
        "greetings": ["Hi, {{user}}.{{// a secret}}"],
        "character_version": "1.2",
    }


def test_a_hand_written_character_has_a_profile(author, player):
    config = {"name": "Mara", "greetings": ["{{char}} nods to {{user}}.{{// a secret}}"], "tags": ["reeds"]}
    ok(author.put("/characters/mara", {"config": config, "files": {"card.json": "[1]"}}))
    profile = ok(player.get("/characters/mara/profile"))
    assert (profile["greetings"], profile["tags"], profile["avatar"]) == (["Mara nods to User."], ["reeds"], None)
    assert "avatar.png" in problem(player.get("/characters/mara/avatar"), 404)


def test_an_avatar_is_served_as_what_it_is_and_only_if_it_is_a_picture(author, player):
    jpeg = io.BytesIO()
    Image.new("RGB", (4, 4)).save(jpeg, "JPEG")
    ok(send(author, card()))
    ok(author.put("/characters/odile/files/avatar.png", content=jpeg.getvalue()))
    served = player.get("/characters/odile/avatar")
    assert served.headers["content-type"] == "image/jpeg"
    unchanged = player.request("GET", "/characters/odile/avatar", headers={"If-None-Match": served.headers["etag"]})
    assert unchanged.status_code == 304
    ok(author.put("/characters/odile/files/avatar.png", content=b"<svg/>"))
    problem(player.get("/characters/odile/avatar"), 404)
