"""`make site`: StoryState, the example characters and the site, on one machine."""

import logging
import os
import signal
import socket
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import click
import uvicorn

from storystate.api.server import listen
from storystate.client import Client
from storystate.local.children import end_with_parent
from storystate.local.saved_keys import admin_key, read_key, save_key
from storystate.projects import read_project
from storystate.settings import Settings, StartupError

TENANT = "chat-site"
EXAMPLES = Path(__file__).resolve().parent.parent
NO_PROVIDER = """
No model provider is set, so the characters can greet you but cannot reply. Stop with Ctrl-C, and name any
OpenAI-compatible API (docs/operators/providers.md has more):

  STORYSTATE_MODEL_URL=https://HOST/v1 STORYSTATE_MODEL_KEY=KEY STORYSTATE_MODEL=NAME make site
"""


@click.command()
@click.option("--host", default="127.0.0.1", show_default=True, help="For a phone, this machine's network address.")
@click.option("--port", default=3000, show_default=True, help="The site's port.")
@click.option("--api-port", default=8000, show_default=True, help="StoryState's port.")
def start(host: str, port: int, api_port: int) -> None:
    if host == "0.0.0.0":
        raise click.BadParameter("Give the address that browsers will use, such as 192.168.1.20.", param_hint="--host")
    # As Ctrl-C, so that StoryState is stopped in order.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt), listen(host, port) as listener:
        port = listener.getsockname()[1]
        with subprocess.Popen(
            [sys.executable, "-m", "storystate", "serve", "--host", host, "--port", str(api_port)],
            env=os.environ | {"STORYSTATE_CORS_ORIGINS": f"http://{host}:{port},http://localhost:{port}"},
            stdout=subprocess.PIPE,
            text=True,
            start_new_session=True,
            preexec_fn=end_with_parent,
        ) as service:
            try:
                ready = service.stdout.readline() or sys.exit("StoryState did not start. Its own port is --api-port.")
                serve_site(ready.split()[-1], f"http://{host}:{port}", listener)
            finally:
                service.terminate()
                service.wait()


def serve_site(url: str, site: str, listener: socket.socket) -> None:
    settings = Settings.load()
    author_file, backend_file = settings.data_dir / "site-author.key", settings.data_dir / "site-backend.key"
    with Client(url, settings.admin_key or admin_key(settings.data_dir), is_local=True) as operator:
        if not operator.has("tenants", TENANT):
            save_key(author_file, operator.send("POST", "tenants", body={"id": TENANT})["key"])
        author_key = kept_key(operator, url, author_file, role="author")
        site_key = kept_key(operator, url, backend_file, role="player", manage=True)
        has_provider = os.environ.get("STORYSTATE_MODEL_URL") or operator.send("GET", "tenants", TENANT)["provider"]
    with Client(url, author_key, is_local=True) as author:
        for folder in (config.parent for config in EXAMPLES.glob("*/config.json")):
            # One that exists may have been edited in the console.
            if not author.has("characters", folder.name):
                author.send("PUT", "characters", folder.name, body={"files": read_project(folder)})
    click.echo(f"Add and edit characters at {url}/console#/characters?key={author_key}")
    click.echo(f"{'' if has_provider else NO_PROVIDER}\nThe site is at {site}")
    logging.getLogger("httpx").setLevel(logging.WARNING)
    os.environ.update(STORYSTATE_URL=url, STORYSTATE_KEY=site_key)
    uvicorn.Server(uvicorn.Config("backend:app", ws="none", log_level="warning")).run([listener])


def kept_key(operator: Client, url: str, file: Path, **kind: object) -> str:
    if key := read_key(file):
        with Client(url, key, is_local=True) as holder:
            if holder.has("whoami"):
                return key
    return save_key(file, operator.send("POST", "keys", body={"tenant": TENANT, **kind})["key"])


if __name__ == "__main__":
    try:
        start()
    except StartupError as error:
        sys.exit(str(error))
