"""Reading a character's folder from disk."""

from base64 import b64encode
from pathlib import Path

from storystate.contracts.characters import CONFIG_FILE
from storystate.contracts.importing import is_shared
from storystate.contracts.names import check_id
from storystate.settings import StartupError

SCENARIO_FOLDER = "tests"


def check_project(folder: Path) -> None:
    if not (folder / CONFIG_FILE).is_file():
        raise StartupError(f"{folder} has no {CONFIG_FILE}, so it is not a character's folder.")


def character_id_of(folder: Path) -> str:
    return check_id("character", folder.resolve().name)


def scenario_files(folder: Path) -> list[Path]:
    files = (file for file in (folder / SCENARIO_FOLDER).glob("*") if file.suffix.lower() in (".yaml", ".yml"))
    return sorted(file for file in files if file.is_file() and not file.name.startswith("."))


def project_files(folder: Path) -> dict[str, bytes]:
    check_project(folder)
    files = {file.relative_to(folder).as_posix(): file for file in sorted(folder.rglob("*")) if file.is_file()}
    return {path: file.read_bytes() for path, file in files.items() if is_shared(path)}


def read_project(folder: Path) -> dict[str, dict[str, str]]:
    """A folder as the `files` of a character, byte for byte."""
    return {path: {"base64": b64encode(content).decode()} for path, content in project_files(folder).items()}
