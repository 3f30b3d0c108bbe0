"""Starting the service, whole or one tier at a time. Imports wait for their command, to keep the others quick."""

import os
import sys
from pathlib import Path

import click
import uvloop

from storystate.local.children import WORKER_COMMAND
from storystate.logs import configure_logging
from storystate.settings import Settings

host_option = click.option("--host", default="127.0.0.1", show_default=True)
port_option = click.option("--port", default=8000, show_default=True, type=click.IntRange(0, 65535))


def _example_folder(context: click.Context, option: click.Parameter, folder: str | None) -> Path | None:
    if folder is None:
        return None
    from storystate.local.example import innkeeper

    click.Path(exists=True, file_okay=False).convert(path := Path(folder or innkeeper()), option, context)
    return path


@click.command()
@host_option
@port_option
@click.option(
    "--example",
    is_flag=False,
    flag_value="",
    metavar="[FOLDER]",
    callback=_example_folder,
    help="Set up a character in a tenant named example, with a key and a conversation. Without FOLDER, an innkeeper.",
)
def serve(host: str, port: int, example: Path | None) -> None:
    """Start the API and a worker, and Redis unless STORYSTATE_REDIS_URL is set."""
    from storystate.api.server import listen
    from storystate.local.serve import serve

    settings = Settings.load()
    configure_logging(settings)
    with listen(host, port) as listener:
        uvloop.run(serve(settings, listener, example))


@click.command()
@host_option
@port_option
def api(host: str, port: int) -> None:
    """Start the API alone."""
    from storystate.api.server import ApiServer, listen
    from storystate.storage.redis.health import check_redis_if_up

    settings = Settings.load()
    configure_logging(settings)
    server = ApiServer(settings)
    uvloop.run(check_redis_if_up(settings))
    with listen(host, port) as listener:
        uvloop.run(server.serve([listener]))


@click.command()
def worker() -> None:
    """Start a worker alone."""
    os.execv(sys.executable, WORKER_COMMAND)


@click.command()
def openapi() -> None:
    """Print the OpenAPI document."""
    from storystate.api.openapi import openapi_document

    sys.stdout.buffer.write(openapi_document())


COMMANDS = [serve, api, worker, openapi]
