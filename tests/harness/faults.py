"""Clients that write without a pause while processes are killed, and an audit of what the service then holds."""

import itertools
import random
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import httpx

from tests.harness.clients import MEMORY, STATS, tool_call, unique
from tests.harness.processes import PATIENCE, wait_until

# Short, so that workers are also killed in the middle of a snapshot.
SETTINGS = {"apis": 2, "workers": 2, "snapshot_seconds": 0.4}


class Writer:
    """One conversation's client. A keyed one retries until it is answered. The other never sends a write twice."""

    def __init__(self, chat, urls, keyed):
        self.chat, self.keyed = chat, keyed
        self._urls = itertools.cycle(urls)
        # Every message that was sent, in order, with "acknowledged", "not_applied" or "unknown".
        self.outcomes = {}
        self.increments = 0
        self.failed_attempts = 0

    @property
    def acknowledged(self):
        return self.increments + list(self.outcomes.values()).count("acknowledged")

    def write_until(self, stop):
        while not stop.is_set():
            # It has no id, so the service could not tell a repeat from a new message.
            text = f"message {len(self.outcomes)}"
            self.outcomes[text] = self._send("/messages", {"messages": [{"role": "user", "content": text}]})
            if self.keyed:
                memory = tool_call("set_memory", key=f"{self.chat.id} {self.increments}", value="written")
                self._send("/tool-calls", {"tool_calls": [tool_call("delta_stat", name="count", delta=1), memory]})
                self.increments += 1

    def audit(self):
        texts = self.chat.texts()
        found = Counter(texts)
        acknowledged = [text for text, outcome in self.outcomes.items() if outcome == "acknowledged"]
        count = int(self.chat.stat("count"))
        memories = sum(key.startswith(self.chat.id) for key in self.chat.memories())
        kept = [text for text in found if self.outcomes[text] == "acknowledged"]
        return Counter(
            lost=len(acknowledged) - len(kept) + max(0, self.increments - min(count, memories)),
            repeated=len(texts) - len(found) + max(0, count - self.increments),
            reordered=int(kept != [text for text in acknowledged if text in found]),
            wrongly_denied=sum(self.outcomes[text] == "not_applied" for text in found),
        )

    def _send(self, path, body):
        headers = {"Idempotency-Key": unique("write") + unique("")} if self.keyed else {}
        deadline = time.monotonic() + PATIENCE
        while (outcome := self._attempt(path, body, headers)) != "acknowledged":
            self.failed_attempts += 1
            assert time.monotonic() < deadline, "the service did not recover"
            time.sleep(0.05)
            if not self.keyed:
                break
        return outcome

    def _attempt(self, path, body, headers):
        try:
            response = self.chat.via(next(self._urls)).post(path, body, headers=headers)
        except httpx.TransportError:
            return "unknown"
        if response.status_code >= 500:
            return response.json()["outcome"]
        assert response.status_code == 200, response.text
        assert all(result["ok"] for result in response.json().get("results", [])), response.text
        return "acknowledged"


def write_through_kills(deployment, author, kills, clients):
    """Kills workers, Redis and API processes in turn with SIGKILL, and starts each again. Returns the writers."""
    default = {f"{STATS}.agent.json": {"stats": {"count": {"value": 0}}}}
    character = author.character(STATS, {"id": MEMORY, "scope": "user"}, files=default)
    # In pairs, the keyed clients share a user's store.
    chats = [author.conversation(character, user=f"user-{n // 3}") for n in range(clients)]
    writers = [Writer(chat, deployment.urls, keyed=n % 3 > 0) for n, chat in enumerate(chats)]
    tiers = itertools.cycle([deployment.workers, [deployment.redis_server], deployment.apis])
    chance, stop = random.Random(1), threading.Event()
    with ThreadPoolExecutor(clients) as threads:
        writing = [threads.submit(writer.write_until, stop) for writer in writers]
        try:
            for number, tier in zip(range(kills), tiers, strict=False):
                _until_all_advance(writers, writing)
                time.sleep(chance.uniform(0, 0.2))
                victim = tier[number // 3 % len(tier)]
                victim.kill()
                victim.start()
            _until_all_advance(writers, writing)
        finally:
            stop.set()
        for each in writing:
            each.result()
    deployment.wait_until_ready()
    return writers


def audit(writers):
    """How many writes were lost, repeated, reordered, or applied although the answer said `not_applied`."""
    return sum((writer.audit() for writer in writers), Counter())


def _until_all_advance(writers, writing):
    for writer, thread in zip(writers, writing, strict=True):
        goal = writer.acknowledged + 3
        wait_until(lambda w=writer, t=thread, goal=goal: t.done() or w.acknowledged >= goal, "writes to go on")
