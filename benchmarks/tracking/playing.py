"""Playing an exchange through the running service, as a frontend would."""

import time
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

import click

from benchmarks.tracking.stories import Changes, Exchange, State, Story
from tests.harness.clients import MEMORY, STATS, Author, Chat, Operator, ok

QUESTS, PLACES, TIME = "studio.quest-log", "studio.location", "studio.event-tracker"
# A small model may not stop by itself.
REPLY_TOKENS = 200
LOOK_SECONDS = 0.25


@dataclass(frozen=True)
class Played:
    exchange: Exchange
    reply: str
    # The turn's. None if the model had the tools itself.
    tracking: str | None
    found: Changes
    # What the model answered to the pass, or why that failed.
    account: str
    tokens: int
    seconds: float

    @property
    def is_right(self) -> bool:
        return self.tracking != "failed" and self.exchange.changes.allows(self.found)


def character_for(author: Author, story: Story) -> str:
    quests = {
        "_".join(title.lower().split()): {"title": title, "description": text}
        for title, text in (story.quests or {}).items()
    }
    parts = {
        MEMORY: (story.memories, {"memories": story.memories}),
        STATS: (story.stats, {"stats": {name: {"value": float(n)} for name, n in (story.stats or {}).items()}}),
        QUESTS: (story.quests, {"active": quests}),
        PLACES: (story.place, {"current": story.place, "places": {story.place: {}}}),
        TIME: (story.start, {"start": story.start}),
    }
    stores = {agent: store for agent, (given, store) in parts.items() if given is not None}
    files = {f"{agent}.agent.json": store for agent, store in stores.items()} | {"instructions.md": story.instructions}
    # `debug` only keeps the model's answers in the log.
    return author.character(*({"id": agent, "debug": True} for agent in stores), files=files)


def play(operator: Operator, chat: Chat, exchange: Exchange) -> Played:
    before, tokens, started = _state(chat), _tokens(operator), time.monotonic()
    messages = [{"role": "user", "content": exchange.user}]
    if (reply := exchange.reply) is None:
        body = {"messages": messages, "temperature": 0, "max_tokens": REPLY_TOKENS}
        answer = chat.post("/chat/completions", body, timeout=None)
        if not answer.is_success:
            raise click.ClickException(f"A reply failed: {answer.text}")
        turn, reply = answer.headers["StoryState-Turn"], answer.json()["choices"][0]["message"]["content"]
    else:
        chat.at(turn := "exchange").say(*messages, {"role": "assistant", "content": reply})
        ok(chat.post(f"/turns/{turn}/track"))
    while (tracking := _tracking(chat, turn)) == "pending":
        time.sleep(LOOK_SECONDS)
    seconds, found = time.monotonic() - started, _state(chat).since(before)
    return Played(exchange, reply, tracking, found, _account(chat), _tokens(operator) - tokens, seconds)


def _tracking(chat: Chat, turn: str) -> str | None:
    return next(each["tracking"] for each in chat.all("/turns", "turns") if each["id"] == turn)


def _tokens(operator: Operator) -> int:
    return sum(tenant["model_tokens_today"] for tenant in ok(operator.get("/ops/summary"))["tenants"])


def _account(chat: Chat) -> str:
    entries = [entry for entry in ok(chat.get("/log"))["entries"] if entry["kind"] == "tracking"]
    answers = [entry["args"]["answer"] for entry in entries if entry["name"] == "pass" and "answer" in entry["args"]]
    return " ".join(" ".join([*answers, *(entry["result"] for entry in entries if not entry["ok"])]).split())


def _state(chat: Chat) -> State:
    stores = {each["agent"]: each for each in ok(chat.get("/stores"))["stores"]}

    def part(agent: str, name: str, absent: Any, of: str = "store") -> Any:
        return stores[agent][of].get(name, absent) if agent in stores else absent

    return State(
        stats={name: Decimal(stat["value"]) for name, stat in part(STATS, "stats", {}).items()},
        memories=part(MEMORY, "memories", {}),
        active_quests=part(QUESTS, "active", {}),
        ended_quests=part(QUESTS, "history", {}),
        place=part(PLACES, "current", None),
        minutes=Decimal(part(TIME, "elapsed_minutes", 0, of="view")),
        date_is_manual=part(TIME, "manual", False, of="view"),
        events=set(part(TIME, "events", {})),
    )
