import asyncio
import sys
from itertools import cycle
from pathlib import Path

import click

from storystate.contracts.characters import Diagnostic
from storystate.contracts.prompts import Spoken
from storystate.errors import Problem
from storystate.settings import StartupError
from storystate_workers.authoring import scaffold, trial
from storystate_workers.sandboxes.languages import languages

EXISTING_PATH = click.Path(exists=True, path_type=Path)
LANGUAGES = {name: language for language in languages().values() for name in (language.name, language.suffix[1:])}


@click.group()
def agent() -> None:
    """Write custom agents. Their code runs in the same sandboxes as on a server."""


@agent.command()
@click.argument("agent_id", metavar="ID")
@click.argument("folder", default=".", type=click.Path(file_okay=False, path_type=Path))
@click.option("--language", "-l", type=click.Choice(LANGUAGES), default="javascript", show_default=True)
@click.option("--composable", is_flag=True, help="An agent that the config lists once for each data file.")
def new(agent_id: str, folder: Path, language: str, composable: bool) -> None:
    """Add a working agent, with an ID such as mychar.promises, and a scenario for it to the character in FOLDER."""
    for path in scaffold.add_agent(folder, agent_id, LANGUAGES[language], composable=composable):
        click.echo(f"Wrote {path}")


@agent.command()
@click.argument("path", default=".", type=EXISTING_PATH)
def check(path: Path) -> None:
    """Check a character's folder, or one agent file, as saving it would. Exits with 1 on an error."""
    view = asyncio.run(trial.check(path))
    _show_diagnostics(view.diagnostics)
    click.echo(f"Tools: {', '.join(tool.function.name for tool in view.tools) or 'none'}")
    click.echo(f"Commands: {', '.join(command.word for command in view.commands) or 'none'}")
    hooks = [f"{each.id} ({', '.join(each.hooks)})" for each in view.agents if each.hooks]
    click.echo(f"Turn hooks: {', '.join(hooks) or 'none'}")
    sys.exit(any(found.severity == "error" for found in view.diagnostics))


@agent.command("try", context_settings={"ignore_unknown_options": True})
@click.argument("path", type=EXISTING_PATH)
@click.argument("name", required=False)
@click.argument("arguments", nargs=-1)
@click.option(
    "--stores",
    type=click.Path(dir_okay=False, path_type=Path),
    help="A JSON file of stores by agent id, to start from and to update. It is made if it is missing.",
)
@click.option("--model-reply", help="What studio.callModel and sub-agents get, in place of a real model's answer.")
@click.option(
    "--said",
    multiple=True,
    metavar="TEXT",
    help="An earlier message, for studio.messages. Repeat it: the user and the character take turns.",
)
def try_(
    path: Path,
    name: str | None,
    arguments: tuple[str, ...],
    stores: Path | None,
    model_reply: str | None,
    said: tuple[str, ...],
) -> None:
    """Call a tool, a command or a turn hook in a new conversation. Without a NAME, show the preload.

    PATH is a character's folder or one agent file. Exits with 1 if the call fails.

    \b
      storystate agent try . note_promise '{"who": "Mara", "what": "Mend the sail"}'
      storystate agent try . @release 1
      storystate agent try . onMessage 'I draw my sword.'
    """
    messages = [Spoken(role, None, text) for role, text in zip(cycle(("user", "assistant")), said)]
    tried = asyncio.run(trial.attempt(path, name, " ".join(arguments), stores, model_reply, messages))
    _show_diagnostics(tried.diagnostics)
    sections = {
        "Result" if tried.ok else "Failed": [tried.result or "(no text)"],
        "Toasts": tried.toasts,
        "Log": tried.log,
        "Store change": tried.changes or ["(none)"],
    }
    for heading, lines in sections.items():
        if lines:
            click.secho(heading, bold=True)
            click.echo("\n".join(f"  {line}" for line in "\n".join(lines).split("\n")))
    sys.exit(not tried.ok)


def _show_diagnostics(diagnostics: list[Diagnostic]) -> None:
    for found in diagnostics:
        click.echo(found, err=True)


if __name__ == "__main__":
    try:
        agent(prog_name="storystate agent")
    except (StartupError, Problem, OSError) as error:
        sys.exit(f"Error: {error}")
