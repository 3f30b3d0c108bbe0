"""What a streamed turn with all its state adds to the provider's time, against a proxy that keeps no state.

LiteLLM gets the instructions and the history, and is spared the tools, state, lore, summary and recall.
"""

import random
from collections.abc import Awaitable, Callable, Sequence
from functools import partial

import aiohttp
import psutil
import uvloop

from benchmarks import lore
from benchmarks.long_stories import RECALL, SUMMARY
from benchmarks.measuring import Result, ratio, service
from benchmarks.prose import INSTRUCTIONS
from benchmarks.proxy import rival
from benchmarks.proxy.playing import Player, exchanges, median_times, story
from benchmarks.proxy.provider import PACED_MODEL, quick_provider
from benchmarks.streams import Times
from tests.harness.clients import Chat, Operator, ok
from tests.harness.processes import Deployment, wait_until
from tests.harness.provider import MODEL

SENT_MESSAGES, TURNS_BEFORE, LORE_ENTRIES = 40, 200, 250
PLAIN, RICH = "8 built-ins", "with lore, summary and recall"
TARGETS = {PLAIN: 0.33, RICH: 0.5}

_chance = random.Random(1)


def run(quick: bool) -> list[Result]:
    with (
        service() as (deployment, author),
        quick_provider(deployment.folder) as provider_url,
        rival.litellm(deployment.folder, provider_url) as (proxy, proxy_url),
    ):
        ok(Operator(deployment.url).patch(f"/tenants/{author.tenant}", {"provider": {"url": provider_url}}))
        history, book = exchanges(TURNS_BEFORE), {".lore.json": lore.book_of(LORE_ENTRIES)}
        chats = {
            PLAIN: story(author, history),
            RICH: story(author, history, lore.LOREBOOK, SUMMARY, RECALL, files=book),
        }
        players = {
            name: Player(each.url + each.prefix, each.key, history, SENT_MESSAGES) for name, each in chats.items()
        }
        for name, url in (("direct", provider_url), ("LiteLLM", proxy_url)):
            players[name] = Player(url, rival.KEY, history, SENT_MESSAGES, system=INSTRUCTIONS)
        return uvloop.run(_compare(deployment, proxy.pid, chats[RICH], players, 10 if quick else 150))


async def _compare(
    deployment: Deployment, proxy: int, rich: Chat, players: dict[str, Player], rounds: int
) -> list[Result]:
    async with aiohttp.ClientSession() as session:

        def turn(side: str, model: str = MODEL) -> Awaitable[Times]:
            return players[side].play(session, model, _naming_lore())

        await turn(RICH)
        wait_until(partial(_has_all_parts, rich, players[RICH]), "the summary and the index")
        ms = await median_times({side: partial(turn, side) for side in players}, rounds)
        ours = [deployment.apis[0].pid, deployment.workers[0].pid, deployment.redis.info()["process_id"]]
        cpu = {
            side: await _cpu_ms(pids, partial(turn, side, PACED_MODEL), rounds // 5)
            for side, pids in ((PLAIN, ours), (RICH, ours), ("LiteLLM", [proxy]))
        }
    first = {side: times.first_token - ms["direct"].first_token for side, times in ms.items()}
    end = {side: times.end - ms["direct"].end for side, times in ms.items()}
    results = []
    for side, target in TARGETS.items():
        results += [
            ratio(f"{side}: time added to a turn / LiteLLM's", end[side], end["LiteLLM"], at_most=target),
            ratio(f"{side}: the same to the first token", first[side], first["LiteLLM"], at_most=target),
            ratio(f"{side}: CPU in all processes, when chunks come one by one", cpu[side], cpu["LiteLLM"]),
        ]
    return results


def _naming_lore() -> str:
    first, second = (lore.name_of(_chance.randrange(lore.NAMED_ENTRIES)) for _ in range(2))
    return f"I ask about {first} and {second}. "


def _has_all_parts(chat: Chat, player: Player) -> bool:
    parts = ok(chat.post("/prompt", player.next_body(aside=_naming_lore())))["parts"]
    sources = " ".join(part["source"] for part in parts if not part["left_out"])
    return all(source in sources for source in (lore.LOREBOOK["id"], SUMMARY, RECALL["id"]))


async def _cpu_ms(pids: Sequence[int], turn: Callable[[], Awaitable[Times]], rounds: int) -> float:
    def spent() -> float:
        return sum(sum(psutil.Process(pid).cpu_times()[:2]) for pid in pids)

    before = spent()
    for _ in range(rounds):
        await turn()
    return (spent() - before) * 1000 / rounds
