"""A tenant, a character and a conversation to try the service on."""

import json
import shlex
from importlib import metadata
from pathlib import Path
from urllib.parse import quote

from storystate.client import Client
from storystate.local.saved_keys import EXAMPLE_KEY_FILE, read_key, save_key
from storystate.projects import read_project

TENANT = "example"
CONVERSATION = "demo"
SAMPLE_CALL = {"id": "1", "function": {"name": "delta_stat", "arguments": {"name": "gold", "delta": -5}}}


def innkeeper() -> Path:
    """Where the wheel's copy of examples/innkeeper was installed."""
    (config,) = (file for file in metadata.files("storystate") or () if file.match("innkeeper/config.json"))
    return Path(config.locate()).parent


def install_example(url: str, admin_key: str, data_dir: Path, folder: Path) -> str:
    """Makes what is missing and leaves the rest as the user changed it. Returns what to tell the user."""
    key = _author_key(url, admin_key, data_dir / EXAMPLE_KEY_FILE)
    character = folder.resolve().name
    with Client(url, key) as author:
        if not author.has("characters", character):
            author.send("PUT", "characters", character, body={"files": read_project(folder)})
        if not author.has("conversations", CONVERSATION):
            author.send("PUT", "conversations", CONVERSATION, body={"character": character})
    curl = [
        *("curl", f"{url}/v1/conversations/{CONVERSATION}/tool-calls"),
        *("-H", f"Authorization: Bearer {key}", "-d", json.dumps({"tool_calls": [SAMPLE_CALL]})),
    ]
    # A browser sends no fragment to any server, so the key stays out of logs.
    link = f"{url}/console#/characters/{quote(character, safe='')}/playtest/{CONVERSATION}?key={key}"
    return (
        f"Author key: {key}\n\nOpen the console, signed in:\n\n{link}\n\n"
        f"Or spend five gold with {character!r} from a shell:\n\n{shlex.join(curl)}\n"
    )


def _author_key(url: str, admin_key: str, file: Path) -> str:
    if key := read_key(file):
        with Client(url, key) as author:
            if author.has("whoami"):
                return key
    with Client(url, admin_key) as operator:
        if operator.has("tenants", TENANT):
            issued = operator.send("POST", "keys", body={"role": "author", "tenant": TENANT})
        else:
            issued = operator.send("POST", "tenants", body={"id": TENANT})
    return save_key(file, issued["key"])
