"""What the author reads about a step."""

from collections.abc import Iterator
from pathlib import Path
from textwrap import indent

from storystate.scenarios.judging import Read
from storystate.scenarios.playing import Played

LINE_CHARACTERS = 300
MESSAGE_CHARACTERS = 1500


def describe(file: Path, played: Played, *, verbose: bool) -> Iterator[str]:
    """Nothing for a step that passed without a warning, unless `verbose`."""
    step, came = played.step, played.came
    if played.ok and not came.warnings and not verbose:
        return
    action = f"{step.action}: {_cut(' '.join(step.text.split()), 80)}" if step.text else step.action
    yield f"{file}:{step.line}: step {step.number} ({action})"
    if played.error:
        yield f"  error: {played.error}"
    for miss in played.misses:
        yield f"  line {miss.line}: expected {miss.expected}"
        yield f"  {' ' * len(f'line {miss.line}:')} got {miss.got}"
    yield from (f"  warning: {warning}" for warning in came.warnings)
    if played.ok and not verbose:
        return
    if came.prompt and (verbose or any(miss.needs_prompt for miss in played.misses)):
        yield "  prompt:"
        yield from (indent(_message(message, verbose), "    ") for message in came.prompt)
    yield from (f"  log: {line if verbose else _cut(line, LINE_CHARACTERS)}" for line in came.log)
    if came.reply is not None:
        yield f"  reply: {came.reply if verbose else _cut(came.reply, LINE_CHARACTERS)}"


def _message(message: Read, is_whole: bool) -> str:
    text = message.text
    if not is_whole and len(text) > MESSAGE_CHARACTERS:
        half = MESSAGE_CHARACTERS // 2
        text = f"{text[:half]}\n[{len(text) - 2 * half:,} more characters, which --verbose shows]\n{text[-half:]}"
    return f"[{message.role}] {text}"


def _cut(text: str, length: int) -> str:
    return text if len(text) <= length else f"{text[:length]}…"
