"""A frontend that sends its whole history with every turn, in a long story against a short one.

Both overfill the window, so the model gets prompts of one size. The time to parse a body is that of a request which
is refused for its last field.
"""

import json
import time
from functools import partial

import aiohttp
import uvloop

from benchmarks.measuring import Result, ratio, service
from benchmarks.proxy.playing import Player, exchanges, median_times, story
from benchmarks.proxy.provider import quick_provider
from benchmarks.streams import Times
from tests.harness.clients import Operator, ok

SHORT, LONG = 200, 2000
WINDOW = 16_384


def run(quick: bool) -> list[Result]:
    rounds, players = 10 if quick else 100, {}
    with service() as (deployment, author), quick_provider(deployment.folder) as provider_url:
        ok(Operator(deployment.url).patch(f"/tenants/{author.tenant}", {"provider": {"url": provider_url}}))
        for turns in (SHORT, LONG):
            # It has its length halfway through.
            history = exchanges(turns - rounds // 2)
            chat = story(author, history, contextTokens=WINDOW)
            players[turns] = Player(chat.url + chat.prefix, chat.key, history, sent=None)
        ms = uvloop.run(_measure(players, rounds))
    short, long = (Times(*(each - ms[f"parse {turns}"].end for each in ms[f"play {turns}"])) for turns in (SHORT, LONG))
    return [
        ratio(f"A turn after {LONG:,} / after {SHORT}, beyond parsing the body", long.end, short.end, at_most=1.5),
        ratio("The same to the first token", long.first_token, short.first_token, at_most=1.5),
        ratio("The whole turn, with parsing", ms[f"play {LONG}"].end, ms[f"play {SHORT}"].end),
    ]


async def _measure(players: dict[int, Player], rounds: int) -> dict[str, Times]:
    async with aiohttp.ClientSession() as session:
        sides = {f"play {turns}": partial(player.play, session) for turns, player in players.items()}
        sides |= {f"parse {turns}": partial(_refused, player, session) for turns, player in players.items()}
        return await median_times(sides, rounds)


async def _refused(player: Player, session: aiohttp.ClientSession) -> Times:
    content = json.dumps(player.next_body() | {"n": 2}).encode()
    started = time.perf_counter()
    async with session.post(player.url, data=content, headers=player.headers) as response:
        answer = await response.read()
    ms = (time.perf_counter() - started) * 1000
    if response.ok or b"`n`" not in answer:
        raise RuntimeError(f"The request was not refused for its `n`: {answer[:500]!r}")
    return Times(ms, ms, ms)
