"""What a page of usage costs, at either end of 10,000 users and in a tenant that has only that page."""

import asyncio
from functools import partial

from benchmarks.measuring import Connection, Result, medians, ratio, service
from storystate.api.parameters import PAGE_SIZE, cursor_of
from storystate.contracts.jobs import Caller
from storystate.contracts.usage import Payer
from storystate.storage.redis.database import Database
from storystate.storage.tenancy import usage
from storystate.storage.tenancy.tallies import Counts
from tests.harness.clients import Author, Operator
from tests.harness.inside import as_tenant

CHARACTERS = ("wren", "moss", "oren")


def run(quick: bool) -> list[Result]:
    with service(snapshot_seconds=3600) as (deployment, large):
        small = Operator(deployment.url).tenant(requests_per_second=1_000_000)
        users, rounds = (500, 10) if quick else (10_000, 300)
        for author, count in ((large, users), (small, PAGE_SIZE)):
            as_tenant(deployment, author, partial(_fill, count))
        return asyncio.run(_measure(large, small, users, rounds))


def _name(number: int) -> str:
    return f"user-{number:05}"


async def _fill(users: int, database: Database, caller: Caller) -> None:
    counts = Counts(1, 3000, 200)
    for start in range(0, users, PAGE_SIZE):
        payers = [Payer(_name(number), each) for number in range(start, start + PAGE_SIZE) for each in CHARACTERS]
        await asyncio.gather(*(usage.charge(database, caller, payer, "model", counts, 3200) for payer in payers))


async def _page(connection: Connection, first: int) -> None:
    cursor = f"&cursor={cursor_of(_name(first - 1))}" if first else ""
    if (await connection.send("GET", f"/v1/usage?by=user{cursor}")).count(b'"key"') != PAGE_SIZE:
        raise RuntimeError("The page was not full.")


async def _measure(large: Author, small: Author, users: int, rounds: int) -> list[Result]:
    async with Connection(large.url, large.key) as many, Connection(small.url, small.key) as few:
        pages = {"first": partial(_page, many, 0), "last": partial(_page, many, users - PAGE_SIZE)}
        ms = await medians(pages | {"only": partial(_page, few, 0)}, rounds)
    return [
        ratio(f"The {page} page with {users:,} users, against {PAGE_SIZE}", ms[page], ms["only"], at_most=1.3)
        for page in pages
    ]
