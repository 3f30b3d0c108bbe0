"""Clients that write without a pause, and an audit of what the service holds against what it told them.

Every write carries a label of its own, and leaves it in several places, such as the messages and a user's stores.
Each place gives a **trace**: the labels that it has, in order.
"""

import itertools
import json
import re
import time
from collections import Counter
from typing import NamedTuple

import httpx

from tests.harness.clients import MEMORY, STATS, tool_call, unique
from tests.harness.processes import PATIENCE, wait_until
from tests.harness.provider import MODEL, calling

FINDINGS = {
    "lost": "Acknowledged writes lost",
    "doubled": "Writes applied twice",
    "reordered": "Acknowledged writes out of order",
    "torn": "Writes applied in part",
    "wrongly_denied": "Writes applied after an answer of `not_applied`",
    "wrongly_answered": "Answers other than a success, a 503 or a 504",
}
LABEL = re.compile(r"writer\d+ #\d+")
RETRY_SECONDS = 0.1
HISTORY_MESSAGES = 6


class Finding(NamedTuple):
    kind: str
    detail: str


class Writer:
    """One conversation's client. A keyed one retries until it is answered. The other never sends a write twice."""

    def __init__(self, name, chat, urls, *, keyed):
        self.name, self.chat, self.keyed = name, chat, keyed
        self._urls = itertools.cycle(urls)
        # By label, in the order of sending: "acknowledged", "not_applied" or "unknown".
        self.outcomes = {}
        self.acknowledged = self.failed_attempts = 0
        self._wrong_answers = []

    def write_until(self, stop, pause):
        while not stop.wait(pause):
            label = f"{self.name} #{len(self.outcomes)}"
            self.outcomes[label] = self._deliver(label, stop)
            self.acknowledged += self.outcomes[label] == "acknowledged"

    def settle(self):
        """Wait for what the writes have left to do."""

    def audit(self):
        traces = self._traces()
        yield from self._wrong_answers
        for place, trace in traces.items():
            yield from compare(place, trace, self.outcomes)
        for label in self.outcomes:
            if 0 < len(places := [place for place, trace in traces.items() if label in trace]) < len(traces):
                yield Finding("torn", f"{label} is only in {places}")

    def _request(self, label):
        """The path and the body."""
        raise NotImplementedError

    def _traces(self):
        raise NotImplementedError

    def _deliver(self, label, stop):
        headers = {"Idempotency-Key": label} if self.keyed else {}
        request, deadline = self._request(label), time.monotonic() + PATIENCE
        while (outcome := self._attempt(label, *request, headers)) != "acknowledged":
            self.failed_attempts += 1
            # While faults keep coming, one write may meet them all.
            deadline = deadline if stop.is_set() else time.monotonic() + PATIENCE
            assert time.monotonic() < deadline, f"the service did not recover for {label}"
            time.sleep(RETRY_SECONDS)
            if not self.keyed:
                break
        return outcome

    def _attempt(self, label, path, body, headers):
        try:
            response = self.chat.via(next(self._urls)).post(path, body, headers=headers)
        except httpx.TransportError:
            return "unknown"
        if response.status_code not in (200, 503, 504) or '"ok":false' in response.text:
            return self._object_to(label, response)
        return self._outcome(label, response)

    def _object_to(self, label, response):
        self._wrong_answers.append(Finding("wrongly_answered", f"{label}: {response.status_code} {response.text}"))
        return "unknown"

    def _outcome(self, label, response):
        return "acknowledged" if response.is_success else response.json()["outcome"]

    def _stat_trace(self, name):
        """The reasons of the stat's changes, with the last ones dropped or repeated until they add up to its value."""
        store = self.chat.store(STATS)
        reasons = [change["reason"] for change in store["history"] if change["name"] == name]
        surplus = int(store["stats"][name]["value"]) - len(reasons)
        return reasons[: len(reasons) + surplus] + reasons[-1:] * surplus

    def _store_traces(self):
        memories = [key for key in self.chat.memories() if key.startswith(f"{self.name} ")]
        return {"the stat": self._stat_trace(self.name), "the memories": memories}


class Poster(Writer):
    """Its messages have no id, so the service could not tell a repeat from a new one."""

    def _request(self, label):
        return "/messages", {"messages": [{"role": "user", "content": label}]}

    def _traces(self):
        return {"the messages": self.chat.texts()}


class Caller(Writer):
    """Each batch of tool calls writes a store of the conversation's and one of the user's."""

    def _request(self, label):
        return "/tool-calls", {"tool_calls": _calls_for(label)}

    def _traces(self):
        return self._store_traces()


class Chatter(Writer):
    """Each reply makes a `Caller`'s calls, and its tracking pass changes another stat."""

    def __init__(self, *arguments, keyed, streams):
        super().__init__(*arguments, keyed=keyed)
        self._streams = streams
        # By label: the text that the client was given.
        self._replies = {}

    def settle(self):
        wait_until(lambda: not self._turns_whose_pass_is("pending"), f"the passes of {self.name} to end")

    def audit(self):
        yield from super().audit()
        texts = set(self.chat.texts())
        yield from (Finding("lost", f"the reply {text!r}") for text in self._replies.values() if text not in texts)
        # No pass has a reason to fail, so every reply that is there owes one.
        owed = dict.fromkeys(self._stat_trace(self.name), "acknowledged")
        yield from compare("the tracked stat", self._stat_trace(tracked(self.name)), owed)
        yield from (Finding("lost", f"the pass of {turn}") for turn in self._turns_whose_pass_is("failed"))

    def _turns_whose_pass_is(self, status):
        return [turn["id"] for turn in self.chat.all("/turns", "turns") if turn["tracking"] == status]

    def _request(self, label):
        # One who does not retry cannot know what the chat holds, and leaves the history to the service.
        exchanges = list(self._replies.items())[-HISTORY_MESSAGES // 2 :] if self.keyed else []
        texts = [*itertools.chain(*exchanges), label]
        messages = [{"role": ("user", "assistant")[n % 2], "content": text} for n, text in enumerate(texts)]
        return "/chat/completions", {"model": MODEL, "messages": messages, "stream": self._streams}

    def _attempt(self, label, path, body, headers):
        options = {"StoryState-Tracking": "both", "StoryState-History": "client" if self.keyed else "stored"}
        return super()._attempt(label, path, body, headers | options)

    def _outcome(self, label, response):
        if not (self._streams and response.is_success):
            events = [response.json()]
        else:
            events = [json.loads(line[6:]) for line in response.text.splitlines() if line.startswith("data: {")]
        if error := events[-1].get("error"):
            is_outage = error["code"] in ("service_unavailable", "gateway_timeout")
            return error["outcome"] if is_outage else self._object_to(label, response)
        parts = [choice.get("delta", choice.get("message")) for event in events for choice in event["choices"]]
        self._replies[label] = "".join(part.get("content") or "" for part in parts)
        return "acknowledged"

    def _traces(self):
        messages = self.chat.all("/messages", "messages")
        said = {
            f"the {role}'s messages": [LABEL.match(each["content"])[0] for each in messages if each["role"] == role]
            for role in ("user", "assistant")
        }
        return said | self._store_traces()


def tracked(name):
    return f"{name} tracked"


def compare(place, trace, outcomes):
    """What is wrong with one trace."""
    found = Counter(trace)
    acknowledged = [label for label, outcome in outcomes.items() if outcome == "acknowledged"]
    yield from (Finding("lost", f"{label} in {place}") for label in acknowledged if label not in found)
    for label, count in found.items():
        if count > 1:
            yield Finding("doubled", f"{label} in {place}")
        if outcomes.get(label, "not_applied") == "not_applied":
            yield Finding("wrongly_denied", f"{label} in {place}")
    kept = [label for label in found if outcomes.get(label) == "acknowledged"]
    if kept != [label for label in acknowledged if label in found]:
        yield Finding("reordered", f"{place} has {kept}")


def answer(request):
    """The model of the `Chatter`s. No two of its replies are the same, so one attempt cannot pass for another."""
    messages = [message for message in request["messages"] if message["role"] != "system"]
    if "response_format" in request:
        label = LABEL.search(messages[-1]["content"].rpartition("Player: ")[2])[0]
        change = {"name": tracked(label.split()[0]), "delta": 1, "reason": label}
        return json.dumps({"summary": label, "calls": [{"name": "delta_stat", "arguments": change}]})
    label = next(message["content"] for message in reversed(messages) if message["role"] == "user")
    return f"{label} {unique('reply')}" if messages[-1]["role"] == "tool" else calling(*_calls_for(label))


def hire(author, urls, users):
    """Five writers for each user, who share that user's stats or, for every other user, their memories."""
    writers = []
    for user in range(users):
        names = [f"writer{5 * user + n}" for n in range(5)]
        stats = {stat: {"value": 0} for name in names for stat in (name, tracked(name))}
        shared, own = (STATS, MEMORY) if user % 2 else (MEMORY, STATS)
        character = author.character(
            own, {"id": shared, "scope": "user"}, files={f"{STATS}.agent.json": {"stats": stats}}
        )
        places = [(name, author.conversation(character, user=f"user-{user}"), urls) for name in names]
        writers += [
            Poster(*places[0], keyed=user % 2 == 1),
            Caller(*places[1], keyed=user % 3 < 2),
            Chatter(*places[2], keyed=True, streams=True),
            Chatter(*places[3], keyed=True, streams=False),
            Chatter(*places[4], keyed=False, streams=user % 3 > 0),
        ]
    return writers


def audit(writers):
    return [finding for writer in writers for finding in writer.audit()]


def _calls_for(label):
    return [
        tool_call("delta_stat", name=label.split()[0], delta=1, reason=label),
        tool_call("set_memory", key=label, value="written"),
    ]
