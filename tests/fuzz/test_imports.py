"""Cards, books and chats with a wrong value anywhere, and damaged containers: each is read, or refused in words."""

import json
from copy import deepcopy

import msgspec

from storystate.contracts.limits import Limits
from storystate_workers.exporting.engine import ExportEngine
from storystate_workers.exporting.messages import WriteCard
from storystate_workers.importing.engine import ImportEngine
from storystate_workers.importing.messages import Project, ReadCharacter, ReadChat
from tests.fuzz.mutations import SCALE, dice, mutated
from tests.importing.files import card, picture, zipped
from tests.importing.test_other_programs import AGNAI, BACKYARD, NOVELAI, PYGMALION, RISU

VALUES = [None, True, 0, -1, 1.5, 10**30, "", " ", "4", "nan", "a, b", "\0", "{{//", [], [None], ["a"], {}, {"a": 1}]
ENTRY = {"keys": ["bell"], "content": "@@is_greeting 1\nIt sank.", "enabled": True, "extensions": {"position": 4}}
FULL_CARD = card(
    3,
    nickname="Odi",
    alternate_greetings=["", "Up, {{user}}."],
    tags=["inn"],
    creation_date=1,
    post_history_instructions="Be brief.",
    character_book={"scan_depth": 3, "entries": [ENTRY]},
    extensions={"depth_prompt": {"prompt": "It rains.", "depth": 2, "role": "user"}, "world": "Harbour"},
    assets=[{"type": "icon", "name": "main", "uri": "data:image/png;base64,AAAA", "ext": "png"}],
)
WORLD_INFO = {"entries": {"0": {"uid": 0, "key": ["bell"], "content": "It sank.", "position": 4, "disable": False}}}
CHAT = [
    {"user_name": "Tam", "chat_metadata": {}},
    {"mes": "Hi.", "is_user": True, "name": "Tam", "send_date": "May 2, 2024 3:07pm", "extra": {"type": "narrator"}},
    {"mes": "b", "swipes": ["a", "b"], "swipe_id": 1, "swipe_info": [{"send_date": 1714662420000}]},
]


def imported(content):
    return ImportEngine().handle(msgspec.msgpack.encode(ReadCharacter(content, "lore", "Odile", Limits())), None)


def exported(files):
    return ExportEngine().handle(msgspec.msgpack.encode(WriteCard("odile", files, "json", 0)), None)


def with_a_wrong_value(source, document):
    document = deepcopy(document)
    holders = [document]
    for holder in holders:
        holders += [each for each in _values(holder) if isinstance(each, dict | list) and each]
    holder = source.choice(holders)
    holder[source.choice(list(holder) if isinstance(holder, dict) else range(len(holder)))] = source.choice(VALUES)
    return json.dumps(document).encode()


def _values(holder):
    return holder.values() if isinstance(holder, dict) else holder


def test_a_card_or_a_book_is_refused_or_else_survives_an_export():
    source = dice()
    for _ in range(400 * SCALE):
        text = with_a_wrong_value(
            source, source.choice([FULL_CARD, FULL_CARD, WORLD_INFO, AGNAI, NOVELAI, PYGMALION, RISU])
        )
        first = imported(text)
        assert (first.value is None) != (first.problem is None), text
        if isinstance(first.value, Project):
            files, again = first.value.files, imported(exported(first.value.files).value).value.files
            assert again | {"card.json": b""} == files | {"card.json": b""}, text


def test_a_chat_is_refused_or_else_has_every_message():
    source = dice()
    for _ in range(500 * SCALE):
        text = with_a_wrong_value(source, CHAT)
        read = ImportEngine().handle(msgspec.msgpack.encode(ReadChat(text, Limits())), None)
        assert read.problem or [line.chosen < len(line.swipes) for line in read.value] == [True, True], text


def test_a_damaged_container_has_its_card_whole_or_says_that_it_may_not():
    samples = [
        picture(chara=card()),
        picture(True, ccv3=card(3)),
        zipped({"card.json": json.dumps(card(3))}),
        zipped(BACKYARD),
    ]
    for text in mutated(dice(), samples, 500, [bytes([byte]) for byte in range(256)]):
        read = imported(text)
        is_whole = read.value and b"eeps an inn" in read.value.files["instructions.md"]
        assert is_whole or read.problem or "may be damaged" in read.notes[0], text
