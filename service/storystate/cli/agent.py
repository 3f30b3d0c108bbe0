import os
import sys

import click


@click.command(
    add_help_option=False, context_settings={"ignore_unknown_options": True, "allow_interspersed_args": False}
)
@click.argument("arguments", nargs=-1, type=click.UNPROCESSED)
def agent(arguments: tuple[str, ...]) -> None:
    """Write custom agents: new, check and try."""
    # A process of its own, because the service never imports the workers.
    os.execv(sys.executable, [sys.executable, "-P", "-m", "storystate_workers.authoring", *arguments])


COMMANDS = [agent]
