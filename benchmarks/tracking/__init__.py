"""How often a real model keeps the state right, with the service's defaults."""

import statistics
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path

import click
import msgspec
import yaml

from benchmarks.measuring import Result, service
from benchmarks.tracking import stories
from benchmarks.tracking.playing import Played, character_for, play
from benchmarks.tracking.stories import Changes, Exchange, Half, Story
from storystate.contracts.tenants import Provider
from tests.harness.clients import Operator, ok

EXCHANGES = Path(__file__).with_name("exchanges.yaml")
# Not scored. A slow CPU can take longer than a request may last to read the prompt's fixed part, which it then keeps.
GREETING, WARM_UPS = Exchange("Hello.", "Hello."), 4


@dataclass(frozen=True)
class Options:
    url: str | None = None
    key: str | None = None
    model: str | None = None
    exchanges: Path = EXCHANGES
    half: Half = "report"


def run(quick: bool, options: Options) -> list[Result]:
    chosen = _chosen(options, most=2 if quick else None)
    if options.url:
        serving = nullcontext(Provider(options.url, options.key, options.model))
    else:
        # Its libraries are needed only here.
        from benchmarks.tracking.llama import local_model

        serving = local_model()
    played = []
    with serving as provider, service() as (deployment, author):
        operator = Operator(deployment.url)
        ok(operator.patch(f"/tenants/{author.tenant}", {"provider": msgspec.to_builtins(provider)}))
        for story in chosen:
            character = character_for(author, story)
            for _ in range(WARM_UPS):
                if play(operator, author.conversation(character), GREETING).tracking != "failed":
                    break
            for exchange in story.exchanges:
                played.append(play(operator, author.conversation(character), exchange))
                click.echo(_told(played[-1]), err=True)
    return list(_results(played))


def _chosen(options: Options, most: int | None) -> list[Story]:
    try:
        chosen = stories.read(options.exchanges)
    except (yaml.YAMLError, msgspec.ValidationError) as error:
        raise click.ClickException(f"{options.exchanges} is not a file of exchanges: {error}") from None
    for story in chosen:
        story.exchanges = [each for each in story.exchanges if each.half in (None, options.half)][:most]
    if not any(story.exchanges for story in chosen):
        raise click.ClickException(f"{options.exchanges} has no exchange in the half `{options.half}`.")
    return chosen


def _told(played: Played) -> str:
    lines = [f"{'right' if played.is_right else 'WRONG'} {played.seconds:4.0f} s  {played.exchange.user}"]
    if not played.is_right:
        lines += [f"reply: {played.reply!r}", f"pass:  {played.account}", f"found: {played.found}"]
    return "\n      ".join(lines)


def _results(played: Sequence[Played]) -> Iterator[Result]:
    empty = [each for each in played if each.exchange.changes == Changes()]
    written = [each for each in played if each.exchange.reply is None]
    shares = {
        "exchanges right": ([each.is_right for each in played], 80),
        "empty ones with no invented change": ([each.found == Changes() for each in empty], 90),
        **{
            f"right, of those that change {part.replace('_', ' ')}": (
                [each.is_right for each in played if getattr(each.exchange.changes, part)],
                None,
            )
            for part in Changes.__struct_fields__
        },
        "passes that failed": ([each.tracking == "failed" for each in played if each.tracking], None),
        "the model's own replies for which `auto` chose a pass": ([bool(each.tracking) for each in written], None),
    }
    for measure, (cases, target) in shares.items():
        if cases:
            yield Result(measure, 100 * sum(cases) / len(cases), "%", None, target, f"{sum(cases)} of {len(cases)}")
    # With a given reply, the pass is the only request.
    if passes := [each for each in played if each.exchange.reply is not None]:
        yield Result("a pass, with its prompt", statistics.median(each.tokens for each in passes), "tokens")
        yield Result("time for a pass", statistics.median(each.seconds for each in passes), "s")
