"""Chat lists as a tenant grows, and tokens beside keys."""

import itertools
import json
from functools import partial

import uvloop

from benchmarks.measuring import Connection, Result, medians, ratio, service
from benchmarks.prose import INNKEEPER
from storystate.contracts.jobs import Caller
from storystate.storage.redis.database import Database
from storystate.storage.snapshots.rebuilding import Rebuilding
from storystate.storage.state.conversation import Conversation
from storystate.storage.state.record import ConversationRecord
from storystate.storage.tenancy.characters import current_version
from tests.harness.clients import STATS, Author, Chat, Operator
from tests.harness.inside import as_tenant

OWN_CHATS = 50
PAGE = "/v1/conversations?order=recent&limit=20"
AT_ONCE = 200
OUT_OF_THE_WAY = {"requests_per_second": 1_000_000, "user_requests_per_second": 1_000_000}


def run(quick: bool) -> list[Result]:
    with service() as (deployment, _):
        small, large = (Operator(deployment.url).tenant(**OUT_OF_THE_WAY) for _ in range(2))
        size = 500 if quick else 100_000
        for author, count in ((small, 100), (large, size)):
            character = author.character({"id": STATS, "public": True}, files=INNKEEPER)
            as_tenant(deployment, author, partial(fill, character, count - OWN_CHATS))
            for _ in range(OWN_CHATS):
                (chat := author.conversation(character, user="ann", title="At the inn")).say("A room, please.")
        results = uvloop.run(lists(small, large, size, rounds=20 if quick else 500))
        return results + uvloop.run(tokens(large, chat, rounds=30 if quick else 2000))


async def fill(character: str, count: int, database: Database, caller: Caller) -> None:
    """Ten empty conversations for each other user, stored as a worker would, but without snapshots."""
    version = await current_version(database, caller, character)
    for start in range(0, count, AT_ONCE):
        transaction = Rebuilding()
        for number in range(start, min(start + AT_ONCE, count)):
            record = ConversationRecord(id=f"other-{number}", character=character, user=f"user-{number // 10}")
            await (await Conversation.create(database, caller, record, version)).save(transaction)
        await transaction.commit(database)


async def lists(small: Author, large: Author, size: int, rounds: int) -> list[Result]:
    results = []
    async with Connection(small.url, small.key) as few, Connection(large.url, large.key) as many:
        for whose, path in (("a user's", f"{PAGE}&user=ann"), ("the tenant's", PAGE)):
            for api in (few, many):
                assert len(json.loads(await api.send("GET", path))["conversations"]) == 20
            ms = await medians({"few": partial(few.send, "GET", path), "many": partial(many.send, "GET", path)}, rounds)
            measure = f"20 of {whose} recent chats at {size:,} conversations, against 100"
            results.append(ratio(measure, ms["many"], ms["few"], at_most=1.3))
    return results


async def tokens(author: Author, chat: Chat, rounds: int) -> list[Result]:
    """Against an unbound key, which has no user to check."""
    key, titles = author.new_key("player", manage=True), itertools.count()
    requests = {
        "Reading messages": lambda api: api.send("GET", f"{chat.prefix}/messages"),
        "Reading public state": lambda api: api.send("GET", f"{chat.prefix}/state"),
        "Renaming": lambda api: api.send("PATCH", chat.prefix, {"title": str(next(titles))}),
    }
    results = []
    async with Connection(author.url, key) as by_key, Connection(author.url, author.token("ann").key) as by_token:
        assert b"A room" in await requests["Reading messages"](by_token)
        assert b"Gold" in await requests["Reading public state"](by_token)
        for name, send in requests.items():
            ms = await medians({"key": partial(send, by_key), "token": partial(send, by_token)}, rounds)
            results.append(ratio(f"{name} with a token, against a key", ms["token"], ms["key"], at_most=1.1))

        # A process remembers a credential for two seconds. A reader's requests are often further apart.
        rounds = rounds // 4
        unseen = iter([author.token("ann", expires_in=3600 + number).key for number in range(2 * rounds)])

        async def read_anew() -> None:
            by_token.key = next(unseen)
            await requests["Reading messages"](by_token)

        ms = await medians({"key": partial(requests["Reading messages"], by_key), "token": read_anew}, rounds)
    return [*results, ratio("Reading messages with a token that is not remembered", ms["token"], ms["key"])]
