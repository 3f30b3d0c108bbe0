"""Logs: one JSON object a line, or plain text on a terminal. They never hold story text or a key."""

import logging
import sys
import traceback
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any

import msgspec

from storystate.settings import Settings
from storystate.telemetry import tracing


def configure_logging(settings: Settings) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(TextFormatter() if sys.stderr.isatty() else JsonFormatter())
    # Libraries quote URLs and payloads at the lower levels.
    logging.basicConfig(level=logging.ERROR if settings.log_level == "error" else logging.WARNING, handlers=[handler])
    logging.captureWarnings(True)
    for package in ("storystate", "storystate_workers"):
        logging.getLogger(package).setLevel(settings.log_level.upper())


class JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return msgspec.json.encode(_entry(record)).decode()


class TextFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        entry = _entry(record)
        line = f"{entry['time']:%H:%M:%S} {record.levelname} {entry['message']} {entry.get('trace_id', '')}"
        return f"{line}\n{entry.get('exception', '')}".rstrip()


def _entry(record: logging.LogRecord) -> dict[str, Any]:
    message = record.getMessage().encode(errors="backslashreplace").decode()
    entry = {
        "time": datetime.fromtimestamp(record.created, UTC),
        "level": record.levelname.lower(),
        "logger": record.name,
        # asyncio goes on to print the failed task's exception.
        "message": message.partition("\n")[0] if record.name == "asyncio" else message,
        **getattr(record, "fields", {}),
    }
    if trace_id := tracing.trace_id():
        entry["trace_id"] = trace_id
    if record.exc_info and record.exc_info[1]:
        entry["exception"] = "".join(_stacks(record.exc_info[1], set())).rstrip()
    return entry


def _stacks(error: BaseException, seen: set[int]) -> Iterator[str]:
    """A traceback without the exceptions' messages, which often quote the data that caused them."""
    seen.add(id(error))
    members = error.exceptions if isinstance(error, BaseExceptionGroup) else ()
    for cause in (error.__cause__ or error.__context__, *members):
        if cause is not None and id(cause) not in seen:
            yield from _stacks(cause, seen)
    yield from traceback.format_tb(error.__traceback__)
    reason = f": {error.strerror}" if isinstance(error, OSError) and error.strerror else ""
    yield f"{type(error).__qualname__}{reason}\n"
