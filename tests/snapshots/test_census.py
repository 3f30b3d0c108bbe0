import pytest

from storystate.storage import census
from tests.harness.archive import archive_all
from tests.harness.clients import MEMORY, STATS, ok
from tests.harness.snapshots import save, wipe_and_restore, with_snapshots


def test_a_census_counts_again_what_a_restore_has_put_back(deployment, operator, author):
    chat = author.chat({"id": MEMORY, "scope": "user"}, STATS, user="ann")
    chat.at("first").command("memory set a 1")
    chat.say("Hello.")
    author.token("ann"), author.new_key("player", user="ann")
    before = operator.usage_of(author)["overhead_bytes"]
    save(deployment)
    wipe_and_restore(deployment)

    with_snapshots(deployment, lambda _, database: census.take_those_due(database))
    assert operator.usage_of(author)["overhead_bytes"] == pytest.approx(before, rel=0.02)


def test_an_archived_conversation_keeps_its_weight_until_it_is_deleted(deployment, operator, author):
    def overhead():
        with_snapshots(deployment, lambda _, database: census.take_those_due(database))
        return operator.usage_of(author)["overhead_bytes"]

    character = author.character()
    empty, chat = operator.usage_of(author)["overhead_bytes"], author.conversation(character)
    chat.say(*"many words")
    awake = operator.usage_of(author)["overhead_bytes"]
    archive_all(deployment)
    assert overhead() == awake > empty
    ok(chat.delete())
    assert overhead() == empty


def test_one_that_was_restored_as_archived_is_weighed_when_it_wakes(deployment, operator, author):
    chat = author.chat()
    chat.say(*"many words")
    awake = operator.usage_of(author)["overhead_bytes"]
    archive_all(deployment)
    wipe_and_restore(deployment)
    with_snapshots(deployment, lambda _, database: census.take_those_due(database))

    ok(chat.get())
    assert operator.usage_of(author)["overhead_bytes"] == pytest.approx(awake, rel=0.05)
