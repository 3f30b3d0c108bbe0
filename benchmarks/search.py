"""History search: its speed in a long conversation, and its ranking against plain BM25 over single messages.

The questions in search_questions/ are model-written and model-labelled, and the ranking was not tuned against them.
"""

import asyncio
import random
import statistics
from collections.abc import Callable
from itertools import cycle

from tantivy import Document, Index, SchemaBuilder

from benchmarks.measuring import Connection, Result, medians, ratio, service, timed
from benchmarks.prose import Messages, Questions, labelled_stories, long_history
from tests.harness.clients import STATS, Author, Chat, ok

SEARCH = "studio.history-search"
DEPTH = 10


def run(quick: bool) -> list[Result]:
    messages, questions = labelled_stories()
    with service() as (_, author):
        chat = author.chat(SEARCH, STATS)
        size = 2000 if quick else 20_000
        history = long_history(messages, size)
        for start in range(0, size, 2000):
            chat.say(*history[start : start + 2000])
        speed = asyncio.run(_speed(chat, size, [question for question, _ in questions], 10 if quick else 150))
        return speed + _quality(author, messages, questions)


async def _speed(chat: Chat, size: int, questions: list[str], rounds: int) -> list[Result]:
    asked = cycle(questions)
    async with Connection(chat.url, chat.key) as http, Connection(chat.url, chat.key) as bystander:

        async def search() -> None:
            if b"No messages match" in await http.call(chat, "search_history", query=next(asked)):
                raise RuntimeError("A search found nothing.")

        async def call() -> None:
            await http.call(chat, "set_stat", name="HP", value=random.random())

        await call()
        building, waits = asyncio.create_task(timed(search)), []
        while not building.done():
            waits.append(await timed(lambda: bystander.send("GET", f"{chat.prefix}/stores/{STATS}")))
            await asyncio.sleep(0.01)
        build = building.result()
        warm = await medians({"search": search, "call": call}, rounds)
        after_adding = []
        for _ in range(rounds // 3):
            await http.send("POST", f"{chat.prefix}/messages", {"messages": [{"role": "user", "content": "A boat."}]})
            after_adding.append(await timed(search))
    return [
        ratio(f"Warm search of {size:,} messages / a built-in call", warm["search"], warm["call"], at_most=20),
        ratio("Search after adding a message / the first search", statistics.median(after_adding), build, at_most=0.1),
        ratio("Slowest other request during the first search / that search", max(waits), build),
    ]


def _quality(author: Author, messages: Messages, questions: Questions) -> list[Result]:
    chat = author.chat()
    chat.say(*messages)
    ours = _ranks(questions, lambda query: [hit["id"] for hit in ok(chat.get("/search", q=query, limit=DEPTH))["hits"]])
    plain = _ranks(questions, _plain_bm25(messages))
    measures: dict[str, Callable[[int], float]] = {
        "Answer ranked first": lambda rank: rank == 1,
        "Answer in the first five": lambda rank: 0 < rank <= 5,
        "Mean reciprocal rank": lambda rank: rank and 1 / rank,
    }
    results = []
    for name, score in measures.items():
        mine, theirs = (statistics.fmean(map(score, ranks)) for ranks in (ours, plain))
        basis = f"{mine:.2f} / {theirs:.2f}, on {len(questions)} model-written questions"
        results.append(Result(f"{name} / plain BM25", mine / theirs, at_least=1, basis=basis))
    return results


def _ranks(questions: Questions, search: Callable[[str], list[str]]) -> list[int]:
    """0 where the answer was not found."""
    return [found.index(answer) + 1 if answer in (found := search(question)) else 0 for question, answer in questions]


def _plain_bm25(messages: Messages) -> Callable[[str], list[str]]:
    """With stemming and the speaker's name, as anyone would set it up."""
    schema = SchemaBuilder().add_text_field("text", tokenizer_name="en_stem").add_text_field("id", stored=True).build()
    index = Index(schema)
    with index.writer(num_threads=1) as writer:
        for message in messages:
            writer.add_document(Document(id=message["id"], text=f"{message['name']}: {message['content']}"))
    index.reload()
    searcher = index.searcher()

    def search(question: str) -> list[str]:
        query = index.parse_query("".join(letter if letter.isalnum() else " " for letter in question.lower()), ["text"])
        return [searcher.doc(address)["id"][0] for _, address in searcher.search(query, DEPTH).hits]

    return search
