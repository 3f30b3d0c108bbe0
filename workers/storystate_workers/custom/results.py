"""What comes back from an author's code: a value, a store or a fault. Any of it may have been forged."""

from typing import Any

import msgspec

from storystate import exact_json
from storystate.contracts.limits import Limits
from storystate_workers.engine.failures import AgentError, InvalidStore, StoreFull
from storystate_workers.sandboxes.hooks import Fault

FAILED = "The agent failed and changed nothing"
# An author decides how long a result should be, but not without bound.
RESULT_LIMIT_FACTOR = 16
CAUSE_CHARACTERS = 160

_members = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode


def failed(cause: str, detail: str | None = None) -> AgentError:
    return AgentError(f"{FAILED}: {cause}.", detail)


def error_of(fault: Fault) -> AgentError:
    cause = fault.message.strip().partition("\n")[0][:CAUSE_CHARACTERS].removeprefix("The agent was stopped: ")
    place = fault.path if fault.line is None else f"{fault.path}:{fault.line}"
    return failed(cause.rstrip("."), f"{place}: {fault.message}")


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else exact_json.encode(value).decode()


def read_value(result: bytes, limits: Limits) -> Any:
    limit = RESULT_LIMIT_FACTOR * limits.tool_result_chars
    try:
        # No character takes more than twelve bytes of JSON, so a longer result need not be read.
        if len(result) <= 12 * limit:
            value = exact_json.decode(result, limits.json_depth)
            if len(as_text(value)) <= limit:
                return value
    except exact_json.BadJson as error:
        raise failed(f"its result is {error}") from None
    raise failed(f"its result is longer than {limit:,} characters")


def read_store(store: bytes, before: bytes, limits: Limits) -> bytes:
    """In the one spelling that stores have, whichever engine wrote it."""
    # The store tests this too, but only once the worker has spent time and memory on reading it.
    if len(store) > max(limit := limits.custom_store_bytes, len(before)):
        raise StoreFull(f"The store would be larger than {limit:,} bytes (limit custom_store_bytes).")
    try:
        return _respelled(store, before, limits.json_depth)
    except exact_json.BadJson as error:
        raise InvalidStore(f"{FAILED}: its store is {error}.") from None


def _respelled(store: bytes, before: bytes, max_depth: int) -> bytes:
    """A member that is as it was needs neither checking nor respelling, and is often most of a large store."""
    try:
        were, are = _members(before), _members(store)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        return exact_json.encode(exact_json.decode(store, max_depth))
    changed = {key: member for key, member in are.items() if member != were.get(key)}
    return exact_json.encode(are | exact_json.decode(exact_json.encode(changed), max_depth))
