"""A user who does everything at random, and a simple model of what the state and the recorded chat must then be."""

import random
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from threading import Event

import openai
import pytest

from tests.chat.frontend import ask, assistant, client_of, user
from tests.harness.clients import MEMORY, STATS, tool_call
from tests.harness.processes import wait_until
from tests.harness.provider import HANG_UP, MODEL, After, Refuse, Steps, calling, delta

GREETING = assistant("Welcome to the inn.")


@dataclass
class Node:
    """A reply, with the history that ends in it and the state that belongs to it."""

    history: list
    hp: int
    parent: "Node | None" = None


class Story:
    def __init__(self, chat, provider, chance):
        self.chat, self.provider, self.chance = chat, provider, chance
        # The service's head, and where the user has gone in the frontend.
        self.head = self.shown = Node([GREETING], 1000)
        self.nodes = [self.head]
        # Of the user's store, which follows no branch: every reply that was completed has left a key.
        self.keys = set()

    def send(self):
        self._reply(self.shown, [*self.shown.history, self._line()])

    def swipe(self):
        if self.shown.parent:
            self._reply(self.shown.parent, self.shown.history[:-1])

    def go_back(self):
        self.shown = self.chance.choice(self.nodes)

    def edit(self):
        history = [*self.shown.history]
        place = self.chance.randrange(len(history))
        history[place] = history[place] | {"content": f"{history[place]['content']} So."}
        self._reply(self.shown, [*history, self._line()], window=len(history) + 1)

    def trim_to_the_message(self):
        if self.shown is self.head and self.head.parent:
            self._reply(self.shown, [*self.shown.history, user(self._words())], window=1)

    def flatten(self):
        if self.shown is self.head and self.head.parent:
            history = [*self.shown.history, self._line()]
            chat = "\n".join(f"{each['role']}: {each['content']}" for each in history)
            self._reply(self.shown, history, sent=[user(chat)])

    def command(self):
        amount = self.chance.randint(100, 200)
        self.chat.command(f"stats delta HP {amount}")
        self.head.hp += amount
        return amount

    def check(self):
        history = [message["content"] for message in self.head.history if self.head.parent]
        assert (self.chat.stat("HP"), self.chat.texts()) == (self.head.hp, history)
        assert self.chat.memories().keys() == self.keys

    def _reply(self, parent, history, window=None, sent=None):
        if window is None and parent.history == history[:-1]:
            window = self.chance.choice([2, 3, 6, 1000])
        sent, text, damage = sent or history[-(window or 1000) :], self._words(), self.chance.randint(1, 9)
        calls = calling(tool_call("delta_stat", name="HP", delta=-damage), tool_call("set_memory", key=text, value="."))
        end = self.chance.choice([self._finish] * 4 + [self._stop, self._fail])
        go_on, asked, meanwhile = Event(), len(self.provider.requests), 0
        self.provider.script(calls)
        with ThreadPoolExecutor() as threads:
            ending = threads.submit(end, sent, text, go_on)
            try:
                wait_until(lambda: len(self.provider.requests) == asked + 2 or ending.done())
                if self.chance.random() < 0.3:
                    meanwhile = self.command()
            finally:
                go_on.set()
        if ending.result():
            # A command at a head that the reply leaves behind reaches the parent too, for the next swipe.
            parent.hp += 0 if parent is self.head else meanwhile
            self.head = self.shown = Node([*history, assistant(text)], parent.hp - damage, parent)
            self.nodes.append(self.head)
            self.keys.add(text)

    def _finish(self, sent, text, go_on):
        self.provider.script(After(go_on, text))
        return ask(self.chat, *sent, stream=len(sent) % 3 == 0).text == text

    def _stop(self, sent, text, go_on):
        self.provider.script(Steps(go_on, delta(content=text), Event()))
        head = self.chat.head()
        with client_of(self.chat).chat.completions.create(model=MODEL, messages=sent, stream=True) as stream:
            next(stream)
        return wait_until(lambda: self.chat.head() != head)

    def _fail(self, sent, text, go_on):
        breaks_off = len(sent) % 2 == 0
        self.provider.script(After(go_on, Steps(delta(content=text), HANG_UP) if breaks_off else Refuse(400)))
        with pytest.raises(openai.APIError):
            ask(self.chat, *sent, stream=breaks_off)

    def _line(self):
        return user(self.chance.choice(["Go on.", "I wait.", self._words()]))

    def _words(self):
        return " ".join(f"{self.chance.getrandbits(24):x}" for _ in range(8))


@pytest.mark.parametrize("seed", range(4))
def test_state_and_messages_are_what_the_model_says(author, provider, seed):
    files = {f"{STATS}.agent.json": {"stats": {"HP": {"value": 1000}}}}
    chat = author.chat(STATS, {"id": MEMORY, "scope": "user"}, files=files, user="tam")
    story = Story(chat, provider, random.Random(seed))
    moves = [*[story.send] * 4, *[story.swipe] * 2, story.go_back, story.edit, story.trim_to_the_message, story.command]
    moves.append(story.flatten)
    for _ in range(40):
        story.chance.choice(moves)()
        story.check()
    assert len(story.nodes) > 10
