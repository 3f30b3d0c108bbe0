import importlib
import pkgutil
from pathlib import Path
from typing import Any, get_args

import click

import benchmarks
from benchmarks import neighbours, tracking
from benchmarks.measuring import Result
from tests.harness.clients import pool

SUPPORT = {"__main__", "auditing", "bare", "facts", "measuring", "prose", "streams"}
NAMES = [found.name for found in pkgutil.iter_modules(benchmarks.__path__) if found.name not in SUPPORT]
COUNTED = {"kills", "failovers"}


@click.command()
@click.argument("names", nargs=-1, type=click.Choice(NAMES))
@click.option("--quick", is_flag=True, help="Few rounds: shows that a benchmark works, not how fast the service is.")
@click.option("--row", "rows", multiple=True, type=click.Choice(neighbours.ROWS), help="For neighbours: only this row.")
@click.option("--count", type=click.IntRange(1), help="For kills and failovers: how many. Default: 1,000 and 20.")
@click.option("--url", help="For tracking: an OpenAI-compatible API to score. Default: a small local model.")
@click.option("--key", envvar="TEST_MODEL_KEY", show_envvar=True, help="That API's key.")
@click.option("--model", help="The model to ask there.")
@click.option(
    "--exchanges",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    default=tracking.EXCHANGES,
    help="For tracking: a file of your own exchanges.",
)
@click.option("--half", type=click.Choice(get_args(tracking.Half)), default="report", help="Which exchanges to play.")
def main(names: tuple[str, ...], quick: bool, count: int | None, rows: tuple[str, ...], **given: Any) -> None:
    """Run the named benchmarks, and print a Markdown table for each. Default: all but tracking, kills and failovers."""
    options = tracking.Options(**given)
    if bool(options.url) != bool(options.model):
        raise click.UsageError("Give --url and --model together.")
    if "tracking" not in names and options != tracking.Options(key=options.key):
        raise click.UsageError("These options are for the benchmark `tracking`. Name it.")
    if rows and "neighbours" not in names:
        raise click.UsageError("--row is for the benchmark `neighbours`. Name it.")
    own_options = {"tracking": [options], "neighbours": [rows], "kills": [count], "failovers": [count]}
    with pool:
        for name in names or [name for name in NAMES if name not in {"tracking", *COUNTED}]:
            module = importlib.import_module(f"benchmarks.{name}")
            results = module.run(quick, *own_options.get(name, []))
            click.echo(f"\n### {name}\n\n| Measure | Result | Target | From |\n|---|---|---|---|")
            for result in results:
                click.echo(_row(result))


def _row(result: Result) -> str:
    unit = result.unit if result.unit in ("×", "%", "") else f" {result.unit}"
    bounds = (("at most", result.at_most), ("at least", result.at_least))
    target = ", ".join(f"{word} {bound:,g}{unit}" for word, bound in bounds if bound is not None)
    value = f"{result.value:,.0f}" if abs(result.value) >= 100 else f"{result.value:.3g}"
    return f"| {result.measure} | {value}{unit} | {target}{', **missed**' if result.missed else ''} | {result.basis} |"


main()
