"""The texts that the benchmarks play with."""

import random
from collections.abc import Sequence
from itertools import accumulate
from pathlib import Path

from tests.harness.clients import STATS

INSTRUCTIONS = "You keep the inn at the foot of the pass. " * 50
INNKEEPER = {
    "instructions.md": INSTRUCTIONS,
    f"{STATS}.agent.json": {"stats": {name: {"value": 50} for name in ("HP", "Gold", "Trust")}},
}
MESSAGE = ("The rain had not let up since noon. " * 14)[:500]
STORIES = sorted(Path(__file__).with_name("search_questions").glob("*.txt"))

Messages = list[dict[str, str]]
# Each with the id of the message that answers it.
Questions = list[tuple[str, str]]


def labelled_stories(paths: Sequence[Path] = STORIES) -> tuple[Messages, Questions]:
    messages: Messages = []
    questions: Questions = []
    for path in paths:
        for line in path.read_text().splitlines():
            if line.startswith("? "):
                questions.append((line[2:], messages[-1]["id"]))
            elif not line.startswith("#"):
                name, content = line.split(": ", 1)
                messages.append({"id": str(len(messages)), "role": "user", "name": name, "content": content})
    return messages, questions


def long_history(stories: Messages, size: int, seed: int = 1) -> Messages:
    """Messages of one to eight of the stories' lines, with made-up words so that the vocabulary has a long tail."""
    choose = random.Random(seed)
    rare = [f"w{number}" for number in range(30_000)]
    weights = list(accumulate(1 / rank for rank in range(1, len(rare) + 1)))
    history = []
    for _ in range(size):
        lines = choose.choices(stories, k=choose.randint(1, 8))
        parts = [line["content"] for line in lines] + choose.choices(rare, cum_weights=weights, k=5)
        history.append({"role": "user", "name": lines[0]["name"], "content": " ".join(parts)})
    return history


def prose(count: int, seed: int = 1) -> list[str]:
    return [each["content"] for each in long_history(labelled_stories()[0], count, seed)]
