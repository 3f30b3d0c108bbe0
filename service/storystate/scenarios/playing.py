"""Plays scenarios over the HTTP API, so that a step is the same reply that a player would get."""

import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from typing import Any

from storystate import exact_json
from storystate.client import Client, Refused
from storystate.contracts.characters import CONFIG_FILE, Diagnostic
from storystate.contracts.conversations import START
from storystate.contracts.messages import text_of
from storystate.local.scratch import TENANT, Scratch
from storystate.models.completion import Json
from storystate.projects import character_id_of, read_project
from storystate.scenarios.judging import Came, Miss, Read, judge, shown
from storystate.scenarios.scenario import Scenario, Step
from storystate.scenarios.stand_in import REPLY_MARK, SCRIPTED_MODEL, Asked, StandIn

POLL_SECONDS = 0.02


@dataclass
class Played:
    step: Step
    came: Came = field(default_factory=Came)
    # Why the step could not be played to its end.
    error: str | None = None
    misses: list[Miss] = field(default_factory=list)

    @property
    def ok(self) -> bool:
        return self.error is None and not self.misses


class Player:
    def __init__(self, scratch: Scratch, stand_in: StandIn) -> None:
        self._author = scratch.author
        self._stand_in = stand_in
        self._numbers = count(1)
        scratch.operator.send("PATCH", "tenants", TENANT, body={"provider": stand_in.as_provider})

    def save(self, folder: Path) -> list[Diagnostic]:
        character = ("characters", character_id_of(folder))
        saved = self._author.send("PUT", *character, body={"files": read_project(folder)})
        if not all(agent["debug"] for agent in saved["agents"]):
            # Only the log tells of a hook that failed, and only of agents that have debug on.
            config = exact_json.decode((folder / CONFIG_FILE).read_text("utf-8-sig").encode())
            entries = ({"id": entry} if isinstance(entry, str) else entry for entry in config["agents"])
            config["agents"] = [entry | {"debug": True} for entry in entries]
            self._author.send("PUT", *character, "files", CONFIG_FILE, body=exact_json.encode(config))
        return [Diagnostic(**found) for found in saved["diagnostics"]]

    def play(self, folder: Path, scenario: Scenario) -> Iterator[Played]:
        """Ends with the first step that fails. Raises `Refused` if the conversation cannot begin."""
        number = next(self._numbers)
        # The worker reads the seed from the id. A user of its own keeps each scenario's user-scoped stores apart.
        chat = _Chat(self._author, f"scenario-{number}.{scenario.seed}", self._stand_in)
        chat.send("PUT", body={"character": character_id_of(folder), "user": f"user-{number}"} | scenario.opening)
        for step in scenario.steps:
            yield (played := chat.play(step))
            if not played.ok:
                return


class _Chat:
    def __init__(self, author: Client, conversation: str, stand_in: StandIn) -> None:
        self._author = author
        self._conversation = conversation
        self._stand_in = stand_in
        # What a swipe sends again.
        self._parent, self._messages = START, list[Json]()
        self._last_logged: Json | None = None

    def send(self, method: str, *path: str, **options: Any) -> Any:
        return self._author.send(method, "conversations", self._conversation, *path, **options)

    def play(self, step: Step) -> Played:
        played, asked = Played(step), self._stand_in.begin_step(step.rounds)
        came = played.came
        try:
            if step.action == "command":
                self._command(step.text)
            else:
                self._reply(step, came)
        except Refused as refusal:
            played.error = str(refusal)
        played.error = asked.fault or played.error
        came.prompt = _prompt_of(asked)
        self._read_log(came)
        if played.error is None:
            left = asked.script.left if asked.script else []
            came.warnings += [f"Nothing asked for the model's round on line {each.line}." for each in left]
            came.stores = {each["agent"]: each["store"] for each in self.send("GET", "stores")["stores"]}
            played.misses = [miss for expectation in step.expectations if (miss := judge(expectation, came))]
        return played

    def _command(self, script: str) -> None:
        for result in self.send("POST", "commands", body={"script": script})["results"]:
            if not result["ok"]:
                raise Refused(f"The command failed. {result['output']}")

    def _reply(self, step: Step, came: Came) -> None:
        if step.action == "user":
            self._parent = self.send("GET", "head")["turn"]
            said = [{"role": each["role"], "content": each["content"]} for each in self._all("messages")]
            self._messages = [*said, {"role": "user", "content": step.text}]
        # What the service learns of the real model, such as that it has no tools, must not hold for a script.
        model = self._stand_in.real_model if step.rounds is None else SCRIPTED_MODEL
        turn = f"step-{step.number}"
        answer = self.send(
            "POST",
            *("chat", "completions"),
            body={"model": model, "messages": self._messages, REPLY_MARK: True},
            headers={"StoryState-Turn": turn, "StoryState-Parent": self._parent, "StoryState-History": "client"},
        )
        came.reply = answer["choices"][0]["message"]["content"] or ""
        while (tracking := next(each["tracking"] for each in self._all("turns") if each["id"] == turn)) == "pending":
            time.sleep(POLL_SECONDS)
        if tracking == "failed":
            came.warnings.append("The tracking pass failed, and changed nothing.")

    def _read_log(self, came: Came) -> None:
        entries = self.send("GET", "log")["entries"]
        new = entries[: entries.index(self._last_logged)] if self._last_logged in entries else entries
        self._last_logged = entries[0] if entries else None
        for entry in reversed(new):
            arguments = "" if entry["args"] is None else shown(entry["args"])
            call = "logs" if entry["kind"] == "log" else f"{entry['name']}({arguments})"
            if not entry["ok"]:
                came.warnings.append(f"{entry['agent']} {call} failed: {entry['result']}")
            elif entry["kind"] != "load":
                came.log.append(f"{entry['agent']} {call}: {entry['result']}".removesuffix(": "))

    def _all(self, listed: str) -> Iterator[Json]:
        page = self.send("GET", listed)
        yield from page[listed]
        while page["next_cursor"]:
            page = self.send("GET", listed, query={"cursor": page["next_cursor"]})
            yield from page[listed]


def _prompt_of(asked: Asked) -> list[Read] | None:
    """The first request's messages, and the results of calls. The model's own words would prove nothing."""
    if not asked.prompts:
        return None
    first, last = asked.prompts[0], asked.prompts[-1]
    messages = [*first, *(message for message in last if message["role"] == "tool")]
    return [Read(message["role"], text_of(message.get("content"))) for message in messages]
