from pathlib import Path

import click

from storystate.client import Client
from storystate.contracts.characters import Diagnostic
from storystate.contracts.names import check_id
from storystate.projects import read_project


@click.command()
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--id", "character_id", help="The character's id.  [default: the folder's name]")
@click.option("--url", envvar="STORYSTATE_URL", default="http://127.0.0.1:8000", show_default=True, show_envvar=True)
@click.option("--key", envvar="STORYSTATE_KEY", required=True, show_envvar=True, help="An author key.")
def push(folder: Path, character_id: str | None, url: str, key: str) -> None:
    """Upload FOLDER as a character, replacing all of its files. Exits with 1 if a file has an error."""
    character_id = check_id("character", character_id or folder.resolve().name)
    with Client(url, key) as author:
        saved = author.send("PUT", "characters", character_id, body={"files": read_project(folder)})
    tools = ", ".join(tool["function"]["name"] for tool in saved["tools"]) or "none"
    click.echo(f"Saved {character_id!r}. Files: {len(saved['files'])}. Tools: {tools}.")
    diagnostics = [Diagnostic(**found) for found in saved["diagnostics"]]
    for found in diagnostics:
        click.echo(found, err=True)
    if any(found.severity == "error" for found in diagnostics):
        raise SystemExit(1)


COMMANDS = [push]
