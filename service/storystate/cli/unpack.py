from pathlib import Path

import click

from storystate.contracts.characters import Diagnostic
from storystate.local.scratch import scratch_service
from storystate.projects import character_id_of
from storystate.settings import StartupError


@click.command()
@click.argument("card", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path))
def unpack(card: Path, folder: Path) -> None:
    """Turn a character card, or an exported zip, into a new FOLDER to work on. Needs no server."""
    if folder.exists() and any(folder.iterdir()):
        raise StartupError(f"{folder} is not empty. Name a new folder.")
    character = ("characters", character_id_of(folder))
    with scratch_service() as scratch:
        imported = scratch.author.send("POST", *character, "import", body=card.read_bytes())
        paths = [file["path"] for file in imported["files"]]
        files = {folder / path: scratch.author.download(*character, "files", *path.split("/")) for path in paths}
    for file, content in files.items():
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content)
        click.echo(f"Wrote {file}")
    for note in imported.get("notes", ()):
        click.echo(f"Note: {note}")
    for found in imported["diagnostics"]:
        click.echo(Diagnostic(**found), err=True)


COMMANDS = [unpack]
