"""The `storystate` command. Each module here lists its subcommands in `COMMANDS`."""

import sys

import click

from storystate.discovery import modules_in
from storystate.errors import Problem
from storystate.settings import StartupError


def main() -> None:
    commands = [command for module in modules_in(sys.modules[__name__]) for command in module.COMMANDS]
    group = click.Group("storystate", commands, help="Durable, rewindable state for AI characters.")
    try:
        click.version_option(package_name="storystate")(group)()
    except (StartupError, Problem, OSError) as error:
        sys.exit(f"Error: {error}")
