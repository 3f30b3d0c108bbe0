import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from itertools import repeat

import pytest
import redis

from storystate.storage.keys import Namespace, place_of
from storystate.storage.redis.cluster import TAGS
from tests.harness.clients import MEMORY, STATS, ok, problem, tool_call, unique
from tests.harness.processes import paused, wait_until

pytestmark = pytest.mark.long

EARN = {"tool_calls": [tool_call("delta_stat", name="gold", delta=1)]}


@contextmanager
def watching(cluster):
    """Gives a list that afterwards holds each command which a primary ran, with those inside scripts."""
    seen = []
    with ExitStack() as stack:
        clients = [stack.enter_context(redis.Redis.from_url(node.url)) for node in cluster.primaries]
        monitors = [stack.enter_context(client.monitor()) for client in clients]
        yield seen
        for client, monitor in zip(clients, monitors, strict=True):
            client.echo("the-end")
            while "the-end" not in (line := monitor.connection.read_response().decode(errors="replace")):
                seen.append(line)


def tag_of(name):
    return TAGS[place_of(Namespace("ab").conversation(name).root) % len(TAGS)]


def slot_of(name):
    return redis.crc.key_slot(b"%d" % tag_of(name))


def primary_of(cluster, name):
    return cluster.primary_of(slot_of(name))


def test_a_tool_call_touches_its_own_partition_alone(author, cluster):
    chat = author.chat(STATS, user="ann")
    chat.call("set_stat", name="gold", value=0)
    root = Namespace("ab").conversation(chat.id).root
    with watching(cluster) as seen:
        for _ in range(20):
            ok(chat.post("/tool-calls", EARN))
    # A job's id has its partition's number, and is in all that the queue does for it.
    scripts = [line for line in seen if "EVALSHA" in line and (root[-32:] in line or re.search(r'"\w{24}@\d+"', line))]
    assert len(scripts) >= 2 * 20
    assert {tag for line in scripts for tag in re.findall(r'"\{(\d+)\}ss:', line)} == {str(tag_of(chat.id))}
    assert chat.stat("gold") == 20


def is_served_without(nodes, request):
    """Whatever the request waited on there would now hold it up."""
    with ThreadPoolExecutor() as threads, paused(*nodes), suppress(TimeoutError):
        return threads.submit(request).result(1).is_success
    return False


@pytest.mark.parametrize("path", ["/tool-calls", "/chat/completions"])
def test_a_story_on_any_primary_goes_on_while_the_others_are_stopped(author, cluster, provider, path):
    provider.fallback = lambda _: "Welcome."
    body = EARN if path == "/tool-calls" else {"messages": [{"role": "user", "content": "Hello."}]}
    character = author.character(STATS)

    def goes_on(chat, others):
        cluster.wait_until_whole()
        # Keys, totals and traits are now remembered for some seconds.
        for _ in range(2):
            ok(chat.post(path, body))
        return is_served_without(others, partial(chat.post, path, body))

    for primary in cluster.primaries:
        # A user lies where a conversation of the same name does.
        name = next(name for name in map(unique, repeat("ann")) if primary_of(cluster, name) is primary)
        chat = author.conversation(character, name, user=name)
        chat.call("set_stat", name="gold", value=0)
        others = [node for node in cluster.primaries if node is not primary]
        wait_until(partial(goes_on, chat, others), "a request that needs no other primary")


def test_one_tenant_lies_on_every_primary_and_is_listed_whole(author, cluster):
    character, names = author.character(STATS), [unique("chat") for _ in range(60)]
    chats = [author.conversation(character, name, user="ann") for name in names]
    assert {primary_of(cluster, chat.id) for chat in chats} == set(cluster.primaries)
    for filters in ({}, {"user": "ann"}, {"character": character}):
        by_id = author.all("/conversations", "conversations", limit=7, **filters)
        recent = author.all("/conversations", "conversations", limit=7, order="recent", **filters)
        assert [each["id"] for each in by_id] == sorted(names)
        assert [each["id"] for each in recent] == names[::-1]


def test_a_users_store_is_written_once_by_each_of_their_conversations(author):
    character = author.character({"id": STATS, "scope": "user"})
    chats = [author.conversation(character, user="ann") for _ in range(6)]
    chats[0].call("set_stat", name="gold", value=0)
    with ThreadPoolExecutor(len(chats)) as threads:
        list(threads.map(lambda chat: [ok(chat.post("/tool-calls", EARN)) for _ in range(5)], chats))
    assert [chat.stat("gold") for chat in chats] == [30] * 6


def test_a_tenants_quota_holds_over_all_partitions(operator):
    author = operator.tenant(stored_bytes=400_000)
    character = author.character(MEMORY)
    chats = [author.conversation(character) for _ in range(12)]
    answers = [chat.post("/messages", {"messages": [{"role": "user", "content": "word " * 10_000}]}) for chat in chats]
    kept = sum(answer.is_success for answer in answers)
    assert 4 <= kept <= 8
    assert "stored_bytes" in problem(answers[-1], 413)


def test_a_write_is_acknowledged_only_once_a_replica_has_it(author, cluster):
    chat = author.chat(STATS)
    chat.call("set_stat", name="gold", value=0)
    (replica,) = cluster.replicas_of(primary_of(cluster, chat.id))
    with paused(replica):
        # The retry finds the kept answer, which is no safer than the first time.
        refusals = [chat.post("/tool-calls", EARN, headers={"Idempotency-Key": "once"}) for _ in range(2)]
        assert chat.read(STATS)
    assert [(each.status_code, each.json()["outcome"]) for each in refusals] == [(503, "unknown")] * 2
    cluster.wait_until_whole()
    ok(chat.post("/tool-calls", EARN, headers={"Idempotency-Key": "once"}))
    assert chat.stat("gold") == 1


def test_events_and_answers_follow_a_slot_that_moves(author, cluster):
    chat = author.chat(STATS)
    chat.call("set_stat", name="gold", value=0)
    slot, source = slot_of(chat.id), primary_of(cluster, chat.id)
    with chat.events() as events:
        cluster.move(slot, next(node for node in cluster.primaries if node is not source))
        chat.at("after-the-move").call("delta_stat", name="gold", delta=1)
        assert any("after-the-move" in str(data) for _, _, data in events)
    assert chat.stat("gold") == 1
