import json

import pytest

from storystate.card_macros import as_plain_text, with_name
from storystate.cards import Front, display_name, front_of, greetings
from tests.importing.files import card


@pytest.mark.parametrize(
    ("written", "named", "plain"),
    [
        ("{{Char}} greets {{user}}.", "Odile greets {{user}}.", "Odile greets User."),
        ("Hi.{{// a secret about {{char}} }}", "Hi.{{// a secret about {{char}} }}", "Hi."),
        ("{{ is open, {{char}}{{comment: no}}", "{{ is open, Odile{{comment: no}}", "{{ is open, Odile"),
        ("{{pick:{{char}}{{// no}},b}}", "{{pick:{{char}}{{// no}},b}}", "{{pick:Odile,b}}"),
        ("Hi.{{//}}A secret.{{///}}", "Hi.{{//}}A secret.{{///}}", "Hi."),
        ("{{// A secret.\n\nHi, {{ user }}.", "{{// A secret.\n\nHi, {{ user }}.", "Hi, User."),
        ("{{{char}}}\r\n<BOT>", "{Odile}\n<BOT>", "{Odile}\nOdile"),
    ],
)
def test_only_the_name_is_filled_in_ahead_of_a_request(written, named, plain):
    assert (with_name(written, "Odile"), as_plain_text(written, "Odile")) == (named, plain)


def test_a_name_that_looks_like_a_macro_waits():
    assert with_name("{{char}}", "{{user}}") == "{{char}}"


def test_a_greeting_that_is_still_as_imported_has_its_macros():
    document = card(first_mes="{{char}} greets {{user}}.", alternate_greetings=["Go, {{user}}."])
    config = {"greetings": ["Odile greets User.", "Stay, {{user}}."]}
    assert greetings(config, front_of(json.dumps(document).encode())) == ["Odile greets {{user}}.", "Stay, {{user}}."]


@pytest.mark.parametrize(("written", "read"), [("Hi.", ["Hi."]), (["Hi.", "", 5], ["Hi."]), ({"a": "b"}, [])])
def test_greetings_of_another_shape(written, read):
    assert greetings({"greetings": written}, front_of(b"[not a card")) == read
    assert front_of(b"\xff") == Front()


def test_the_nickname_comes_before_the_name_and_that_before_the_id():
    configs = [{"name": "Odile", "nickname": "Odi"}, {"name": "Odile", "nickname": ""}, {"name": 5}]
    assert [display_name(config, "inn") for config in configs] == ["Odi", "Odile", "inn"]
