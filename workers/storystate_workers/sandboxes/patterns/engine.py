"""Runs patterns inside a sandbox."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jmespath
import msgspec
import regress
from jmespath.exceptions import JMESPathError, JMESPathTypeError

from storystate_workers.sandboxes.child import Engine, Host
from storystate_workers.sandboxes.patterns import schemas
from storystate_workers.sandboxes.patterns.messages import CheckSchemas, Filter, Find, Matches, Result, Try

_REQUEST = msgspec.msgpack.Decoder(Find | Try | Filter | CheckSchemas)


class PatternEngine(Engine):
    def handle(self, request: bytes, host: Host) -> Result[Any]:
        asked = _REQUEST.decode(request)
        try:
            if isinstance(asked, Find):
                return Result(list(_find(asked)))
            if isinstance(asked, Try):
                return Result(list(_try(asked)))
            if isinstance(asked, Filter):
                return Result(_filter(asked))
            return Result([schemas.schema_problem(msgspec.json.decode(text)) or "" for text in asked.schemas])
        except RecursionError:
            return Result(problem="it is nested too deeply")
        except (regress.RegressError, JMESPathError) as error:
            return Result(problem=str(error)[:500])


def _find(request: Find) -> Iterator[Matches]:
    regex = regress.Regex(request.pattern, request.flags)
    for index, text in enumerate(request.texts):
        if found := list(regex.find_iter(text) or ()):
            ranges = [match.range() for match in found[: request.spans_per_text]]
            yield Matches(index, len(found), list(_in_characters(text.encode(), ranges)))


def _try(request: Try) -> Iterator[bool | str]:
    for trial in request.trials:
        text = "\n".join(request.lines[: trial.gap_start] + request.lines[trial.gap_end :])
        try:
            yield regress.Regex(trial.pattern, trial.flags).find(text) is not None
        except regress.RegressError as error:
            yield str(error)[:200]


def _in_characters(encoded: bytes, ranges: list[slice]) -> Iterator[tuple[int, int]]:
    byte = end = 0
    for found in ranges:
        start = end + len(encoded[byte : found.start].decode())
        byte, end = found.stop, start + len(encoded[found].decode())
        yield start, end


def _filter(request: Filter) -> list[int]:
    """A record of the wrong type, such as a null given to `contains`, is left out, unless every record is."""
    expression = jmespath.compile(f"[?{request.condition}]")
    records = msgspec.json.decode(request.records)
    kept, mismatches = [], 0
    for index, record in enumerate(records):
        try:
            if expression.search([record]):
                kept.append(index)
        except (JMESPathTypeError, TypeError) as error:
            mismatches += 1
            if mismatches == len(records):
                raise JMESPathError(str(error)) from error
    return kept


def load(cache: Path) -> PatternEngine:
    return PatternEngine()
