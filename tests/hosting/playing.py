"""What the tests of usage, limits and moderation share."""

import asyncio
from datetime import timedelta
from unittest.mock import patch

from storystate.contracts.usage import Payer
from storystate.storage.tenancy import deferred_usage
from storystate.storage.tenancy import usage as tallies
from tests.chat.frontend import user
from tests.custom.sources import agent_file
from tests.harness.clients import Chat, ok, unique
from tests.harness.inside import as_tenant
from tests.harness.provider import MODEL

ORACLE = "test.oracle"
ORACLE_FILES = agent_file(
    "javascript",
    ORACLE,
    '@api studio.model\n@tool foretell\n@tool-params {"properties": {}}\n',
    """
    export async function onMessage(text, store, studio) { return await studio.callModel("Before."); }
    export async function onToolCall(tool, args, store, studio) { return await studio.callModel("During."); }
    export async function onReply(text, store, studio) { await studio.callModel("After."); }
    """,
)


def usage(author, by, **params):
    """By key: replies, prompt tokens, completion tokens and estimated tokens."""
    rows = author.all("/usage", "rows", by=by, **params)
    counts = ("replies", "prompt_tokens", "completion_tokens", "estimated_tokens")
    return {row["key"]: tuple(map(row.get, counts)) for row in rows}


def limit(author, name, **limits):
    return ok(author.patch(f"/users/{name}", {"limits": limits}))["limits"]


def token_chat(author, character, name="ann"):
    chat = Chat(author.url, author.token(name).key, unique("chat"), character)
    ok(chat.put("", {"character": character}))
    return chat


def say(chat, text="Hello.", headers=None, **body):
    return chat.post("/chat/completions", {"messages": [user(text)], **body}, headers=headers)


def charge(deployment, author, users, days_ago=0, models=(MODEL,)):
    async def work(database, caller):
        counts = tallies.Counts(1, 100, 10)
        for to in models:
            await asyncio.gather(
                *(tallies.charge(database, caller, Payer(name, "wren"), to, counts, 110) for name in users)
            )
            await deferred_usage.add_up(database)

    day = tallies.today() - timedelta(days_ago)
    with patch.object(tallies, "today", lambda: day):
        as_tenant(deployment, author, work)
