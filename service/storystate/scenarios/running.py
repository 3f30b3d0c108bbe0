"""Finds scenarios, plays them and prints how each went."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from textwrap import indent

import click

from storystate.client import Refused
from storystate.contracts.characters import Diagnostic
from storystate.local.scratch import scratch_service
from storystate.models.settings import ModelSettings
from storystate.projects import SCENARIO_FOLDER, check_project, scenario_files
from storystate.scenarios.nodes import Malformed
from storystate.scenarios.playing import Player
from storystate.scenarios.report import describe
from storystate.scenarios.scenario import Scenario, read_scenario
from storystate.scenarios.stand_in import StandIn
from storystate.settings import StartupError


def run_scenarios(paths: Sequence[Path], *, verbose: bool) -> bool:
    """Each path is a character's folder or one of its scenarios. Returns whether all passed."""
    settings, outcomes = ModelSettings.load(), Counter[bool]()
    readable: dict[Path, dict[Path, Scenario]] = {}
    for folder, file in [found for path in paths for found in _find(path)]:
        try:
            scenario = read_scenario(file.read_bytes())
        except Malformed as error:
            outcomes[_announce(file, False, [str(Diagnostic(str(file), error.line, "error", str(error)))])] += 1
        else:
            readable.setdefault(folder, {})[file] = scenario
    if readable:
        with scratch_service() as scratch, StandIn(settings) as stand_in:
            player = Player(scratch, stand_in)
            for folder, scenarios in readable.items():
                is_sound = _save(player, folder)
                for file, scenario in scenarios.items():
                    if is_sound:
                        outcomes[_play(player, folder, file, scenario, verbose)] += 1
                    else:
                        outcomes[_announce(file, False, ["Not played, since the character has an error."])] += 1
    click.echo(f"{outcomes[True]} passed, {outcomes[False]} failed")
    return not outcomes[False]


def _find(path: Path) -> list[tuple[Path, Path]]:
    """Each scenario's character, and its file."""
    if path.is_file():
        folder = path.parent.parent if path.parent.name == SCENARIO_FOLDER else path.resolve().parent.parent
        check_project(folder)
        return [(folder, path)]
    check_project(path)
    if not (files := scenario_files(path)):
        raise StartupError(f"There is no scenario in {path / SCENARIO_FOLDER}. Add a .yaml file that has `steps`.")
    return [(path, file) for file in files]


def _save(player: Player, folder: Path) -> bool:
    try:
        diagnostics = player.save(folder)
    except Refused as refusal:
        click.echo(f"{folder}: error: {refusal}")
        return False
    for found in diagnostics:
        click.echo(Diagnostic(str(folder / found.path), found.line, found.severity, found.message))
    return all(found.severity != "error" for found in diagnostics)


def _play(player: Player, folder: Path, file: Path, scenario: Scenario, verbose: bool) -> bool:
    try:
        steps = list(player.play(folder, scenario))
    except Refused as refusal:
        return _announce(file, False, [f"{file}: error: {refusal}"])
    return _announce(file, steps[-1].ok, [line for step in steps for line in describe(file, step, verbose=verbose)])


def _announce(file: Path, ok: bool, details: Sequence[str]) -> bool:
    click.echo(f"{click.style('PASS', fg='green') if ok else click.style('FAIL', fg='red')} {file}")
    for lines in details:
        click.echo(indent(lines, "  "))
    return ok
