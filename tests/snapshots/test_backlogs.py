"""One tenant has much for the workers to remove or to archive, and another has little."""

import math

from storystate.storage import keys
from storystate.storage.archive import idle
from storystate.storage.snapshots import changes
from storystate.storage.snapshots.saving import Round
from tests.harness.clients import ok
from tests.harness.processes import PATIENCE
from tests.harness.snapshots import folder_of, folder_with, save, with_snapshots
from tests.harness.stored import root_of

BACKLOG = 12


def with_backlog(author):
    character = author.character()
    return character, [author.conversation(character) for _ in range(BACKLOG)]


def test_a_neighbours_change_is_saved_before_an_older_backlog_of_deletions_ends(deployment, operator, monkeypatch):
    hog, neighbour = operator.tenant(), operator.tenant().chat()
    character, _ = with_backlog(hog)
    save(deployment)
    ok(hog.delete(f"/characters/{character}"))
    for root, since in deployment.redis.zrange(keys.UNSAVED, 0, -1, withscores=True):
        deployment.redis.zadd(keys.UNSAVED, {root: since - 10})
    neighbour.say("The bell sank.")
    monkeypatch.setattr(changes, "PAGE_SIZE", 2)

    def left_after_a_page():
        with_snapshots(deployment, lambda snapshots, _: snapshots.save(Round(math.inf, PATIENCE, seconds=0)))
        return deployment.redis.zcard(keys.UNSAVED)

    assert left_after_a_page() == BACKLOG
    saved = folder_with(deployment, "conversations", "The bell sank.")
    assert [left_after_a_page() for _ in range(BACKLOG // 2)] == list(range(BACKLOG - 2, -1, -2))
    assert list(folder_of(deployment).glob("stories/*/conversations/*")) == [saved]


def test_tenants_take_turns_at_being_archived_and_each_conversation_is_claimed_once(deployment, operator, monkeypatch):
    hog, neighbour = operator.tenant(), operator.tenant()
    older = [root_of(deployment, hog, chat) for chat in with_backlog(hog)[1]]
    newer = root_of(deployment, neighbour, neighbour.chat())
    monkeypatch.setattr(idle, "PAGE_SIZE", 5)

    async def look(_, database):
        first, second, *rest = (await idle.due(database, -60)).take(100)
        assert (second, sorted([first, *rest])) == (newer, sorted(older))
        assert await idle.claim(database, newer, -60, 300)
        assert not await idle.claim(database, newer, -60, 300)
        assert len(await idle.due(database, -60)) == BACKLOG
        assert not await idle.due(database, 3600)

    with_snapshots(deployment, look)
