"""What an archived chat of 200 turns costs in Redis and in a bucket, and how long it takes to wake."""

import random
import statistics
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from uuid import uuid4

from benchmarks.chat import FILES, SENT_MESSAGES
from benchmarks.measuring import Result, ratio, service
from benchmarks.prose import labelled_stories
from benchmarks.streams import reply_in
from tests.harness.archive import archive_all
from tests.harness.bucket import Bucket, BucketServer
from tests.harness.clients import MEMORY, STATS, Author, Chat, Operator, ok, tool_call
from tests.harness.processes import Deployment
from tests.harness.provider import MODEL, ScriptedProvider, calling
from tests.harness.stored import memory_of, root_of

MESSAGE_CHARACTERS = 500
# Past 128 members, Redis keeps a list in its roomier form.
LISTED_CHATS = 300
CHATS_OF_A_USER = 5


class Story:
    """A client that sends its whole history, and the model that answers it."""

    def __init__(self) -> None:
        self.texts = _prose()
        self.history: list[dict[str, str]] = []

    def respond(self, request: dict[str, Any]) -> Any:
        last = request["messages"][-1]
        if last["role"] == "user" and last["content"].endswith("!"):
            return calling(tool_call("delta_stat", name="Gold", delta=1))
        return next(self.texts)

    def play(self, chat: Chat) -> None:
        """One turn, with a change of a stat."""
        self.history.append({"role": "user", "content": f"{next(self.texts)}!"})
        answer = ok(chat.post("/chat/completions", {"model": MODEL, "messages": self.history}))
        self.history.append({"role": "assistant", "content": answer["choices"][0]["message"]["content"]})

    def time_to_first_token(self, chat: Chat) -> float:
        """Of a swipe without calls. Only the end of the history is sent, so that the usual time is not padded."""
        messages = [*self.history[-SENT_MESSAGES:], {"role": "user", "content": "And then?"}]
        body = {"model": MODEL, "messages": messages, "stream": True}
        began = time.perf_counter()
        with chat.stream("POST", "/chat/completions", json=body) as response:
            pieces = [(piece, (time.perf_counter() - began) * 1000) for piece in response.iter_bytes()]
        return reply_in(pieces, response.headers).times.first_token


def run(quick: bool) -> list[Result]:
    with tempfile.TemporaryDirectory() as folder, BucketServer(Path(folder)) as server:
        bucket, story = server.new_bucket(), Story()
        with service(**bucket.settings) as (deployment, author), ScriptedProvider(story.respond) as provider:
            provider.attach(Operator(deployment.url), author)
            chat = author.conversation(author.character(STATS, MEMORY, files=FILES), str(uuid4()), user="user-0")
            for _ in range(10 if quick else 200):
                story.play(chat)
            sizes = _sizes(deployment, author, chat, story, bucket, 10 if quick else LISTED_CHATS)
            return sizes + _times(deployment, chat, story, 2 if quick else 12)


def _sizes(
    deployment: Deployment, author: Author, chat: Chat, story: Story, bucket: Bucket, listed: int
) -> list[Result]:
    root = root_of(deployment, author, chat)
    awake = _memory(deployment, f"{root}*")
    assert archive_all(deployment) == 1
    stub, in_lists = _memory(deployment, f"{root}*"), _share_of_lists(deployment, author, chat.character, listed)
    lists = f"{in_lists:,.0f} bytes in lists, with a UUID as its id and {CHATS_OF_A_USER} chats for each user"
    stored = sum(each["size"] for each in bucket.objects.list().collect() if root.rpartition(":")[2] in each["path"])
    assert stored, "The bucket has nothing under the conversation's name."
    text = sum(len(message["content"].encode()) for message in story.history)
    return [
        Result("Redis memory for an archived chat", stub, "bytes", at_most=1024, basis=f"{awake:,} bytes while awake"),
        Result("The same with its places in the lists", stub + in_lists, "bytes", at_most=1024, basis=lists),
        Result("Its bytes in the bucket / its text", stored / text, at_most=1, basis=f"{stored:,} / {text:,} bytes"),
    ]


def _share_of_lists(deployment: Deployment, author: Author, character: str, count: int) -> float:
    """What else grows with each archived chat. That does not depend on its length."""
    before = _memory(deployment, "ss:[ta]*")
    users = (f"user-{number // CHATS_OF_A_USER}" for number in range(count))
    chats = [author.conversation(character, str(uuid4()), user=user) for user in users]
    assert archive_all(deployment) == count
    stubs = sum(deployment.redis.memory_usage(root_of(deployment, author, chat)) for chat in chats)
    return (_memory(deployment, "ss:[ta]*") - before - stubs) / count


def _times(deployment: Deployment, chat: Chat, story: Story, rounds: int) -> list[Result]:
    usual, waking, first = list[float](), list[float](), list[float]()
    for _ in range(rounds):
        began = time.perf_counter()
        chat.head()
        waking.append((time.perf_counter() - began) * 1000)
        story.time_to_first_token(chat)
        usual.append(story.time_to_first_token(chat))
        assert archive_all(deployment) == 1
        first.append(story.time_to_first_token(chat))
        assert archive_all(deployment) == 1
    usual_ms = statistics.median(usual)
    return [
        ratio("Waking it / a reply's usual time to the first token", statistics.median(waking), usual_ms, at_most=10),
        ratio("The first token of a reply that wakes it / the usual", statistics.median(first), usual_ms),
    ]


def _memory(deployment: Deployment, pattern: str) -> int:
    """Without what expires, such as kept answers."""
    redis = deployment.redis
    return memory_of(redis, (key for key in redis.keys(pattern) if redis.ttl(key) == -1))


def _prose() -> Iterator[str]:
    """Words in no order, which compress about as well as a novel does. Whole lines would repeat, and flatter."""
    choose, words = random.Random(1), " ".join(line["content"] for line in labelled_stories()[0]).split()
    while True:
        yield " ".join(choose.choices(words, k=MESSAGE_CHARACTERS))[:MESSAGE_CHARACTERS].strip()
