"""A story that has outgrown the window, with stored history, the summary and recall. The provider answers at once.

The questions in search_questions/ are model-written and model-labelled, and recall was not tuned against them.
"""

import asyncio
import json
import random
import statistics
import time
from bisect import bisect_left
from collections.abc import Callable, Iterator
from functools import partial
from itertools import cycle, pairwise
from typing import Any

import aiohttp

from benchmarks.measuring import Result, ratio, service
from benchmarks.prose import INNKEEPER, STORIES, Messages, labelled_stories, long_history, prose
from benchmarks.search import SEARCH
from benchmarks.streams import streamed
from tests.harness.clients import MEMORY, STATS, Author, Chat, Operator, ok
from tests.harness.processes import Deployment, wait_until
from tests.harness.provider import MODEL, Say, ScriptedProvider, Steps, delta

SUMMARY, RECALL = "studio.summary", {"id": SEARCH, "recall": 4000}
# Both 200 and 10,000 messages overfill the first, so that the two prompts are of a size.
WINDOW, WIDE_WINDOW = 16_384, 128_000
PREFIX_WINDOWS = (8192, 16_384, 32_768)
BYTES_PER_TOKEN = 4
ANSWER_TOKENS = 500

Request = dict[str, Any]


class Narrator:
    """The model. It keeps the requests for replies, and not those for chapters."""

    def __init__(self) -> None:
        self.prompts: list[Request] = []
        self._texts = cycle(prose(997, seed=2))

    def __call__(self, request: Request) -> Any:
        text = next(self._texts)
        if request.get("max_tokens") != ANSWER_TOKENS or "tools" not in request:
            return Say(" ".join([text, next(self._texts), next(self._texts)])[:500], usage=None)
        self.prompts.append(request)
        return Steps(delta(content=text), delta("stop")) if request.get("stream") else Say(text, usage=None)


def run(quick: bool) -> list[Result]:
    lines, questions = labelled_stories()
    narrator, said = Narrator(), _user_messages([question for question, _ in questions])
    with service() as (deployment, author), ScriptedProvider(narrator) as provider:
        provider.attach(operator := Operator(deployment.url), author)
        operator.limit(author, model_tokens_per_day=10**9)
        results = _recall(author, narrator, 300 if quick else 2000)
        results += _first_token(author, narrator, lines, said, 600 if quick else 10_000, 10 if quick else 150)
        results += _memories(author, said, 1000 if quick else 10_000, 10 if quick else 100)
        for window in PREFIX_WINDOWS[:1] if quick else PREFIX_WINDOWS:
            results.append(_prefix(author, narrator, lines, said, window, 20 if quick else 500))
            provider.requests.clear()
        return results + _restart(deployment, author, lines, said, 3000 if quick else 20_000, 1 if quick else 5)


def _recall(author: Author, narrator: Narrator, size: int) -> list[Result]:
    """The questions are asked one after another, as the story goes on."""
    found = []
    for path in STORIES:
        lines, questions = labelled_stories([path])
        chat, answers = _story(author, _buried(lines, size), 8192, RECALL), {each["id"]: each for each in lines}
        for question, answer in questions:
            _reply(chat, question)
            recalled = narrator.prompts[-1]["messages"][-2]["content"].partition("## Recalled")[2]
            found.append(answers[answer]["content"] in recalled)
    basis = f"{sum(found)} of {len(found)} model-labelled questions, in stories of {size:,} messages"
    return [Result("The answer is in 4,000 recalled characters", 100 * statistics.fmean(found), "%", None, 88, basis)]


def _buried(lines: Messages, size: int) -> Messages:
    """The story, ten lines at a time, in chatter by its speakers that has each of its words twice more."""
    choose, names = random.Random(1), list(dict.fromkeys(each["name"] for each in lines))
    words = [word for each in lines for word in each["content"].split()] * 2
    words += (f"w{int(choose.paretovariate(0.3)) % 30_000}" for _ in range(30 * size - len(words)))
    choose.shuffle(words)
    count = size - len(lines)
    story = [{"name": names[at % 2], "content": " ".join(words[at::count])} for at in range(count)]
    for start in reversed(range(0, len(lines), 10)):
        at = start * (count - 150) // len(lines)
        story[at:at] = lines[start : start + 10]
    return [each | {"role": "user" if each["name"] == names[0] else "assistant"} for each in story]


def _first_token(
    author: Author, narrator: Narrator, lines: Messages, said: Iterator[str], size: int, rounds: int
) -> list[Result]:
    chats = {length: _story(author, _played(lines, length), WINDOW, SUMMARY, RECALL) for length in (200, size)}
    for length, chat in chats.items():
        _reply(chat, next(said))
        _wait_for_summary(chat, length)
        wait_until(partial(_recalls, chat), "the index")
    narrator.prompts.clear()
    ms = _swipes(chats, said, rounds, WINDOW)
    fullest = max(len(_bytes_of(each)) / BYTES_PER_TOKEN + ANSWER_TOKENS for each in narrator.prompts)
    basis = f"{fullest:,.0f} of {WINDOW:,} tokens, at {BYTES_PER_TOKEN} bytes each"
    wide = _swipes(chats, said, rounds // 3, WIDE_WINDOW)
    return [
        ratio(f"Time to the first token at {size:,} messages / at 200", ms[size], ms[200], at_most=1.3),
        Result("The largest of those prompts with its answer / the window", fullest / WINDOW, at_most=1, basis=basis),
        ratio(f"The first token in {WIDE_WINDOW:,} tokens, which only the long story fills", wide[size], wide[200]),
    ]


def _swipes(chats: dict[int, Chat], said: Iterator[str], rounds: int, window: int) -> dict[int, float]:
    """Times to the first token. Only every fifth round goes on with the stories, so that they grow little."""
    samples, order = {length: list[float]() for length in chats}, random.Random(1)
    for done in range(rounds):
        text = next(said)
        if done % 5 == 0:
            parents = {length: chat.head() for length, chat in chats.items()}
        for length in order.sample(list(chats), len(chats)):
            headers = {"StoryState-Parent": parents[length], "StoryState-Context-Tokens": str(window)}
            samples[length].append(asyncio.run(_time_to_first_token(chats[length], text, headers)))
    return {length: statistics.median(times[rounds // 10 :]) for length, times in samples.items()}


def _memories(author: Author, said: Iterator[str], size: int, rounds: int) -> list[Result]:
    """Both stores are too large for their block, and get a new memory before each reply."""
    chats = {count: _story(author, [], WINDOW, RECALL) for count in (300, size)}
    samples, order = {count: list[float]() for count in chats}, random.Random(1)
    for count, chat in chats.items():
        chat.set_store(MEMORY, {"memories": {f"fact-{number}": next(said)[:100] for number in range(count)}})
    for done in range(rounds):
        text = next(said)
        for count in order.sample(list(chats), len(chats)):
            chats[count].call("set_memory", key=f"new-{done}", value=text[:100])
            samples[count].append(asyncio.run(_time_to_first_token(chats[count], text)))
    ms = {count: statistics.median(times[rounds // 10 :]) for count, times in samples.items()}
    return [
        ratio(f"Time to the first token with {size:,} memories to match / with 300", ms[size], ms[300], at_most=1.5)
    ]


def _prefix(
    author: Author, narrator: Narrator, lines: Messages, said: Iterator[str], window: int, turns: int
) -> Result:
    """The stats change in every turn, and each chapter is written before the next, as it is while a user reads."""
    length = window // 40 * 2
    chat = _story(author, _played(lines, length), window, SUMMARY, RECALL)
    narrator.prompts.clear()
    for turn in range(turns + 1):
        chat.call("set_stat", name="Gold", value=turn)
        _reply(chat, next(said))
        if turn == 0 or (length + 2 * turn + 2) % 20 == 0:
            _wait_for_summary(chat, length + 2 * turn + 2)
    prompts = list(map(_bytes_of, narrator.prompts))
    shares = [_shared_length(before, after) / len(after) for before, after in pairwise(prompts)]
    fullest = (max(map(len, prompts)) / BYTES_PER_TOKEN + ANSWER_TOKENS) / window
    basis = f"{len(shares)} turns; the fullest took {fullest:.0%} of the window"
    measure = f"Bytes that are a prefix of the prompt before, in {window:,} tokens"
    return Result(measure, 100 * statistics.fmean(shares), "%", at_least=75, basis=basis)


def _restart(
    deployment: Deployment, author: Author, lines: Messages, said: Iterator[str], size: int, rounds: int
) -> list[Result]:
    """Without the summary, which would be catching up all the while."""
    history = _played(lines, size)
    chats = {"recall": _story(author, history, WINDOW, RECALL), "plain": _story(author, history, WINDOW, SEARCH)}
    samples = {name: list[float]() for name in (*chats, "build")}
    for _ in range(rounds):
        for name, chat in chats.items():
            deployment.restart_worker()
            # It waits until the worker takes jobs.
            author.chat()
            started = time.perf_counter()
            samples[name].append(asyncio.run(_time_to_first_token(chat, next(said))))
            if name == "recall":
                wait_until(_slowly(partial(_recalls, chat)), "the index", 300)
                samples["build"].append((time.perf_counter() - started) * 1000)
    ms = {name: statistics.median(times) for name, times in samples.items()}
    measure = f"The first token after a worker's restart, at {size:,} messages"
    return [
        ratio(f"{measure} / the same without recall", ms["recall"], ms["plain"], at_most=1.5),
        ratio("The same / the time until recall is back", ms["recall"], ms["build"], at_most=0.1),
    ]


def _story(author: Author, history: Messages, window: int, *agents: Any) -> Chat:
    options = {"history": "stored", "contextTokens": window, "tracking": "tools"}
    chat = author.conversation(author.character(STATS, MEMORY, *agents, files=INNKEEPER, options=options))
    for start in range(0, len(history), 2000):
        chat.say(*history[start : start + 2000])
    return chat


def _played(lines: Messages, size: int) -> Messages:
    roles = cycle(["user", "assistant"])
    return [
        {"id": str(at), "role": next(roles), "content": each["content"]}
        for at, each in enumerate(long_history(lines, size))
    ]


def _user_messages(questions: list[str]) -> Iterator[str]:
    """Prose and questions by turns. Nearly all have enough matches to fill recall's budget."""
    return cycle(text for pair in zip(prose(499, seed=3), cycle(questions)) for text in pair)


def _body(text: str) -> Request:
    return {"model": MODEL, "messages": [{"role": "user", "content": text}], "max_tokens": ANSWER_TOKENS}


def _reply(chat: Chat, text: str) -> None:
    ok(chat.post("/chat/completions", _body(text)))


def _recalls(chat: Chat) -> bool:
    parts = ok(chat.post("/prompt", _body("Who bought the Petrel?")))["parts"]
    return any(part["source"] == SEARCH and not part["left_out"] for part in parts)


def _wait_for_summary(chat: Chat, length: int) -> None:
    """Until the chapters are within their budget, and reach one of the last 20 messages."""
    last = {each["id"] for each in ok(chat.get("/messages", limit=20, order="newest"))["messages"]}

    def is_done() -> bool:
        chapters = chat.store(SUMMARY)["chapters"]
        return bool(chapters) and chapters[-1]["to"] in last and sum(len(each["text"]) for each in chapters) <= 4000

    wait_until(_slowly(is_done), f"the summary of {length:,} messages", 900)


def _slowly(condition: Callable[[], bool]) -> Callable[[], bool]:
    """Asking often would slow what is awaited."""

    def paced() -> bool:
        time.sleep(0.1)
        return condition()

    return paced


def _bytes_of(request: Request) -> bytes:
    """In the order in which a provider's cache reads it."""
    return json.dumps([request["tools"], request["messages"]], ensure_ascii=False, separators=(",", ":")).encode()


async def _time_to_first_token(chat: Chat, text: str, headers: dict[str, str] | None = None) -> float:
    headers = {"Authorization": f"Bearer {chat.key}"} | (headers or {})
    async with aiohttp.ClientSession(headers=headers) as session:
        reply = await streamed(session, f"{chat.url}{chat.prefix}/chat/completions", _body(text) | {"stream": True})
    return reply.times.first_token


def _shared_length(before: bytes, after: bytes) -> int:
    return bisect_left(range(1, len(after) + 1), True, key=lambda length: before[:length] != after[:length])
