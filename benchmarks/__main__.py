import importlib
import pkgutil

import click

import benchmarks
from benchmarks.measuring import Result
from tests.harness.clients import pool

SUPPORT = {"__main__", "bare", "measuring"}
NAMES = [found.name for found in pkgutil.iter_modules(benchmarks.__path__) if found.name not in SUPPORT]


@click.command()
@click.argument("names", nargs=-1, type=click.Choice(NAMES))
@click.option("--quick", is_flag=True, help="Few rounds: shows that a benchmark works, not how fast the service is.")
def main(names: tuple[str, ...], quick: bool) -> None:
    """Run the named benchmarks, or all, and print a Markdown table for each."""
    with pool:
        for name in names or NAMES:
            click.echo(f"\n### {name}\n\n| Measure | Result | Target | From |\n|---|---|---|---|")
            for result in importlib.import_module(f"benchmarks.{name}").run(quick):
                click.echo(_row(result))


def _row(result: Result) -> str:
    unit = result.unit if result.unit in ("×", "%", "") else f" {result.unit}"
    bounds = (("at most", result.at_most), ("at least", result.at_least))
    target = ", ".join(f"{word} {bound:,g}{unit}" for word, bound in bounds if bound is not None)
    value = f"{result.value:,.0f}" if abs(result.value) >= 100 else f"{result.value:.3g}"
    return f"| {result.measure} | {value}{unit} | {target}{', **missed**' if result.missed else ''} | {result.basis} |"


main()
