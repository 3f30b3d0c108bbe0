"""Random histories must give the state that a plain tree of whole copies gives."""

import copy
import random
from dataclasses import dataclass, field

import pytest

from tests.harness.clients import MEMORY, STATS, ok, problem, tool_call

STEPS = 70


@dataclass
class State:
    parent: str | None = None
    memories: dict = field(default_factory=dict)
    stats: dict = field(default_factory=dict)
    messages: list = field(default_factory=list)


class Story:
    """One conversation beside its model."""

    def __init__(self, chat, dice, turns=None, head="start"):
        self.chat, self.dice, self.turns, self.head = chat, dice, turns or {"start": State()}, head

    def any_turn(self):
        return self.dice.choice(list(self.turns))

    def text(self):
        # Long values are journalled as differences and short ones whole.
        length = self.dice.choice([1, 120])
        return " ".join(self.dice.choice(["ash"] * 20 + ["elm", "赤い", '"\n']) for _ in range(length))

    def write_somewhere(self):
        """At the head, at a known turn, or on a new one."""
        match self.dice.choice(["head", "known", "next", "swipe"]):
            case "head":
                return self.chat, self.turns[self.head]
            case "known":
                self.head = self.any_turn()
                return self.chat.at(self.head), self.turns[self.head]
            case kind:
                parent = self.any_turn() if kind == "swipe" else None
                state = copy.deepcopy(self.turns[parent or self.head])
                state.parent, self.head = parent or self.head, f"t{self.dice.getrandbits(32)}"
                self.turns[self.head] = state
                return self.chat.at(self.head, parent), state

    def call(self):
        chat, state = self.write_somewhere()
        key, value, doomed = self.dice.choice("abcdef"), self.text(), self.dice.choice("abcdef")
        stat, delta = self.dice.choice(["HP", "gold"]), self.dice.randint(-9, 9)
        chat.calls(
            tool_call("set_memory", key=key, value=value),
            tool_call("delta_stat", name=stat, delta="lots"),
            tool_call("delete_memory", key=doomed),
            tool_call("delta_stat", name=stat, delta=delta),
        )
        state.memories[key] = value
        state.memories.pop(doomed, None)
        state.stats[stat] = state.stats.get(stat, 0) + delta

    def edit(self):
        chat, state = self.write_somewhere()
        keys = self.dice.sample("abcdef", self.dice.randint(0, 6))
        state.memories = {key: state.memories.get(key) or self.text() for key in keys}
        chat.set_store(MEMORY, {"memories": state.memories})

    def say(self):
        chat, state = self.write_somewhere()
        state.messages.append(self.text())
        chat.say(state.messages[-1])

    def move(self):
        self.head = self.any_turn()
        self.chat.move_head(self.head)

    def discard(self):
        turn = self.any_turn()
        response = self.chat.delete(f"/turns/{turn}")
        if turn == "start" or any(state.parent == turn for state in self.turns.values()):
            problem(response, 409)
            return
        ok(response)
        parent = self.turns.pop(turn).parent
        self.head = parent if self.head == turn else self.head

    def fork(self):
        turn = self.any_turn()
        if self.dice.random() < 0.3:
            state = State(None, dict(self.turns[turn].memories), dict(self.turns[turn].stats))
            return Story(self.chat.fork(turn=turn, messages=False), self.dice, {"start": state})
        lineage, ancestor = {}, turn
        while ancestor is not None:
            lineage[ancestor] = copy.deepcopy(self.turns[ancestor])
            ancestor = lineage[ancestor].parent
        return Story(self.chat.fork(turn=turn), self.dice, lineage, turn)

    def check(self, turn):
        answer = ok(self.chat.get("/stores", turn=turn))
        state = self.turns[turn or self.head]
        memory, stats = answer["stores"]
        assert answer["turn"] == (turn or self.head)
        assert list(memory["store"]["memories"].items()) == list(state.memories.items())
        assert {name: stat["value"] for name, stat in stats["store"]["stats"].items()} == state.stats
        assert (memory["count"], stats["count"]) == (len(state.memories), len(state.stats))
        paged = self.chat.all("/messages", "messages", turn=turn, limit=2, order="newest")
        assert [message["content"] for message in paged] == state.messages[::-1]


@pytest.mark.parametrize("seed", range(4))
def test_the_service_agrees_with_a_plain_model_of_the_turn_tree(author, seed):
    dice = random.Random(seed)
    stories = [Story(author.chat(MEMORY, STATS), dice)]
    actions = [Story.call, Story.edit, Story.say, Story.move, Story.discard, Story.fork]
    for _ in range(STEPS):
        story = dice.choice([stories[0], stories[-1], dice.choice(stories)])
        if fork := dice.choices(actions, [8, 3, 3, 3, 2, 1])[0](story):
            stories.append(fork)
        story.check(None)
        story.check(story.any_turn())
    for story in stories:
        assert {turn["id"]: turn["parent"] for turn in story.chat.all("/turns", "turns")} == {
            name: state.parent for name, state in story.turns.items()
        }
        for turn in story.turns:
            story.check(turn)
