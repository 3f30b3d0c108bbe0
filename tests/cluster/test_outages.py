"""A primary that cannot confirm writes holds up only the requests that need it."""

import time

import pytest

from storystate.storage.redis import spanning
from tests.harness.clients import ok, problem, unique
from tests.harness.stored import namespace_of

pytestmark = pytest.mark.long


def test_what_it_leaves_unfinished_elsewhere_stops_no_other_conversation(cluster, on_cluster, deployment, author):
    character, namespace = author.character(), namespace_of(deployment, author)

    async def choose(database):
        """A conversation in the user's partition, and one on another primary."""
        await database.nodes()
        users, names = database.at(namespace.user("ann").conversations), [unique("chat") for _ in range(1000)]
        places = {name: database.at(namespace.conversation(name).root) for name in names}
        beside = next(name for name in names if places[name] is users)
        away = next(name for name in names if places[name].node is not users.node)
        return beside, away, places[away].slot

    beside, away, slot = on_cluster(choose)
    chat = author.conversation(character, beside)
    (replica,) = cluster.replicas_of(cluster.primary_of(slot))
    replica.kill()
    try:
        problem(author.put(f"/conversations/{away}", {"character": character, "user": "ann"}), 503)
        time.sleep(spanning.ABANDONED_MS / 1000)
        chat.say("Still here.")
    finally:
        replica.start()
        cluster.wait_until_whole()
    ok(author.put(f"/conversations/{away}", {"character": character, "user": "ann"}))
    assert [each["id"] for each in author.all("/conversations", "conversations", user="ann")] == [away]
