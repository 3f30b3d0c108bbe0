import asyncio
import random
import threading
from functools import partial

import pytest

from storystate.contracts.limits import MIB
from storystate.contracts.messages import NewMessage
from storystate.fairness.time_slices import working_for
from storystate.storage.state.branch_feed import BranchFeed
from storystate.storage.state.conversation import Conversation
from storystate.storage.state.messages import Messages
from storystate_workers.background import search_indexes
from storystate_workers.engine.failures import AgentError
from storystate_workers.engine.history.index import BranchIndex
from storystate_workers.engine.history.indexes import Indexes, SearchSettings
from storystate_workers.engine.history.query import Wanted
from tests.harness.clients import ok
from tests.harness.inside import as_worker, caller_of, until
from tests.harness.processes import PATIENCE


@pytest.fixture
def in_worker(deployment, author):
    """Runs `test(services, visit)` in this process, as a worker of the deployment would."""

    async def work(test, services, caller):
        async def visit(chat, turn=None):
            conversation = await Conversation.open(services.database, caller, chat.id)
            await conversation.visit(turn)
            return conversation

        await test(services, visit)

    return lambda test: as_worker(deployment, author, partial(work, test))


async def follow(feed, index, conversation):
    """How many messages were read, and how many indexed."""
    placements = {place: each async for batch in feed.changes(conversation) for place, each in batch.items()}
    return len(placements), index.update(placements)


def texts(index):
    return [message.content for message in reversed(index.newest_first())]


def test_a_change_touches_only_its_message_and_the_neighbours(author, in_worker):
    chat = author.chat()
    ids = chat.say(*(f"message {n}" for n in range(1200)))

    async def test(services, visit):
        feed, index = BranchFeed(), BranchIndex()
        assert await follow(feed, index, await visit(chat)) == (1200, 1200)
        assert await follow(feed, index, await visit(chat)) == (0, 0)
        chat.at("A", "start").say("added")
        assert await follow(feed, index, await visit(chat)) == (1, 3)
        chat.at("B", "start").say("swiped")
        assert await follow(feed, index, await visit(chat)) == (2, 3)
        ok(chat.patch(f"/messages/{ids[600]}", {"content": "edited"}))
        assert await follow(feed, index, await visit(chat)) == (1, 5)
        ok(chat.delete("/turns/B"))
        assert await follow(feed, index, await visit(chat)) == (1, 2)

    in_worker(test)


def test_an_index_that_follows_any_history_matches_as_a_new_one(author, in_worker):
    chat, choose = author.chat(), random.Random(7)

    async def test(services, visit):
        feed, index, turns, ids = BranchFeed(), BranchIndex(), ["start"], []
        for step in range(50):
            text = f"{choose.choice(['red', 'green'])} w{step}?"
            action = choose.choice(["turn", "turn", "add", "edit", "delete", "discard"]) if ids else "add"
            if action == "turn":
                ids += chat.at(f"t{step}", choose.choice(turns[-4:])).say(text)
                turns.append(f"t{step}")
            elif action == "add":
                ids += chat.at(choose.choice(turns)).say(text, text)
            elif action == "edit":
                chat.patch(f"/messages/{choose.choice(ids)}", {"content": text})
            elif action == "delete":
                chat.delete(f"/messages/{choose.choice(ids)}")
            elif chat.delete(f"/turns/{turns[-1]}").is_success:
                turns.pop()
            turn, fresh = choose.choice(turns[-3:]), BranchIndex()
            await follow(feed, index, await visit(chat, turn))
            await follow(BranchFeed(), fresh, await visit(chat, turn))
            assert texts(index) == chat.at(turn).texts()
            found = [each.search(Wanted.of("which red?"), 1000) for each in (index, fresh)]
            assert len({(frozenset(message.id for message in messages), total) for messages, total in found}) == 1

    in_worker(test)


def test_a_jobs_uncommitted_messages_stay_out_of_the_index(author, in_worker):
    chat = author.chat()
    chat.say("kept")

    async def test(services, visit):
        conversation = await visit(chat)
        await Messages(conversation).add([NewMessage("user", "never committed")])
        assert await Indexes(services, SearchSettings()).use(conversation, texts) == ["kept"]

    in_worker(test)


def test_a_search_that_is_cancelled_during_the_build_leaves_a_whole_index(author, in_worker, monkeypatch):
    builds, may_end, update = [], threading.Event(), BranchIndex.update
    monkeypatch.setattr(BranchIndex, "update", lambda *args: (builds.append(1), may_end.wait(PATIENCE), update(*args)))
    chat = author.chat()
    chat.say("one", "two")

    async def test(services, visit):
        indexes, conversation = Indexes(services, SearchSettings()), await visit(chat)
        search = asyncio.create_task(indexes.use(conversation, len))
        await until(lambda: builds)
        search.cancel()
        await asyncio.wait([search])
        may_end.set()
        assert await asyncio.gather(*(indexes.use(conversation, len) for _ in range(3))) == [2] * 3
        assert (search.cancelled(), len(builds)) == (True, 1)

    in_worker(test)


def test_recall_indexes_only_when_what_changed_is_out_of_sight(author, in_worker):
    chat = author.chat()
    first, _ = chat.say("one", "two")

    async def test(services, visit):
        indexes = Indexes(services, SearchSettings())
        assert await indexes.use_if_ready(await visit(chat), texts, "en", 2) == ["one", "two"]
        chat.say("three")
        assert await indexes.use_if_ready(await visit(chat), texts, "en", 2) == ["one", "two"]
        assert await indexes.use(await visit(chat), texts) == ["one", "two", "three"]
        ok(chat.patch(f"/messages/{first}", {"content": "edited"}))
        assert await indexes.use_if_ready(await visit(chat), texts, "en", 2) == ["edited", "two", "three"]

    in_worker(test)


def test_recall_does_not_wait_for_a_searchs_long_build(author, in_worker, monkeypatch):
    monkeypatch.setattr("storystate_workers.engine.history.indexes.AWAITED_MESSAGES", 2)
    began, may_end, update = threading.Event(), threading.Event(), BranchIndex.update
    monkeypatch.setattr(BranchIndex, "update", lambda *args: (began.set(), may_end.wait(PATIENCE), update(*args)))
    chat = author.chat()
    chat.say("one", "two", "three")

    async def test(services, visit):
        indexes, conversation = Indexes(services, SearchSettings()), await visit(chat)
        search = asyncio.create_task(indexes.use(conversation, len))
        await asyncio.to_thread(began.wait, PATIENCE)
        monkeypatch.setattr("storystate_workers.engine.history.indexes.PATIENCE_SECONDS", None)
        assert await indexes.use_if_ready(conversation, len, "en", 9) is None
        may_end.set()
        assert await search == await indexes.use_if_ready(conversation, len, "en", 9) == 3

    in_worker(test)


def test_a_build_waits_for_one_of_another_tenants_many(operator, in_worker, monkeypatch):
    monkeypatch.setattr("storystate_workers.engine.history.indexes.SHORT_BUILD_MESSAGES", 0)
    begun, may_end, update = [], threading.Semaphore(0), BranchIndex.update
    monkeypatch.setattr(
        BranchIndex, "update", lambda *args: (begun.append(working_for.get()), may_end.acquire(), update(*args))
    )
    hog, neighbour = operator.tenant(), operator.tenant()
    chats = [(each, each.chat()) for each in [hog] * 5 + [neighbour]]
    for _, chat in chats:
        chat.say("one")

    async def test(services, _):
        indexes, searches = Indexes(services, SearchSettings()), []
        try:
            for author, chat in chats:
                caller = await caller_of(services.database, author)
                conversation = await Conversation.find(services.database, caller, chat.id)
                await conversation.visit()
                searches.append(asyncio.create_task(indexes.use(conversation, len)))
                await until(lambda: len(begun) >= min(len(searches), 2))
            await until(lambda: len(indexes._awaited_builds._waiting) >= 2)
            may_end.release()
            await until(lambda: len(begun) >= 3)
        finally:
            may_end.release(len(chats))
        assert await asyncio.gather(*searches) == [1] * len(chats)

    in_worker(test)
    assert begun[:3] == [hog.tenant, hog.tenant, neighbour.tenant]


def test_indexes_stay_within_their_memory(author, in_worker):
    chats = [author.chat() for _ in range(4)]
    for chat, words in zip(chats, (6000, 6000, 6000, 60_000), strict=True):
        chat.say("word " * words)

    async def test(services, visit):
        indexes = Indexes(services, SearchSettings(search_cache_bytes=3 * MIB // 2))
        assert [await indexes.use(await visit(chat), len) for chat in chats[:3] * 2] == [1] * 6
        assert len(indexes) == 2
        with pytest.raises(AgentError, match="SEARCH_CACHE_BYTES"):
            await indexes.use(await visit(chats[3]), len)

    in_worker(test)


def test_a_deleted_conversations_index_is_dropped_unasked(author, in_worker, monkeypatch):
    monkeypatch.setenv("STORYSTATE_SEARCH_SWEEP_SECONDS", "0.01")
    kept, deleted, replaced = chats = [author.chat() for _ in range(3)]

    async def test(services, visit):
        indexes = await services.shared(search_indexes.indexes)
        for chat in chats:
            await indexes.use(await visit(chat), len)
        ok(deleted.delete())
        ok(replaced.delete())
        author.conversation(kept.character, replaced.id)
        chore = asyncio.create_task(search_indexes.run(services))
        await until(lambda: len(indexes) <= 1)
        chore.cancel()
        await indexes.sweep()
        assert len(indexes) == 1

    in_worker(test)
