import sys
from pathlib import Path

import click


@click.command()
@click.argument("paths", metavar="[FOLDER]...", nargs=-1, type=click.Path(exists=True, path_type=Path))
@click.option("--verbose", "-v", is_flag=True, help="Show every step's whole prompt, calls and reply.")
def test(paths: tuple[Path, ...], verbose: bool) -> None:
    """Play the scenarios in FOLDER/tests/*.yaml. Needs no server. Exits with 1 on a failure.

    FOLDER is a character's, and defaults to the current one. Name a scenario's file to play only that.
    """
    from storystate.scenarios.running import run_scenarios

    sys.exit(not run_scenarios(paths or [Path()], verbose=verbose))


COMMANDS = [test]
