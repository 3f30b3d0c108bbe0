"""JSON Patch, kept from growing a store beyond what could have been sent whole."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from jsonpatch import JsonPatch, JsonPatchException, JsonPatchTestFailed
from jsonpointer import JsonPointerException, resolve_pointer

from storystate import exact_json
from storystate.contracts.limits import Limits
from storystate.errors import Conflict, Invalid, TooLarge

MAX_OPERATIONS = 20_000


async def patched(document: bytes, patch: bytes, limits: Limits) -> bytes:
    store, operations, copied = exact_json.decode(document), exact_json.decode(patch), 0
    if len(operations) > MAX_OPERATIONS:
        raise TooLarge(f"A patch may have {MAX_OPERATIONS:,} operations. PUT the whole store instead.")
    too_deep = Invalid(f"The patch nests the store more than {limits.json_depth} levels deep (limit json_depth).")
    try:
        for index, operation in enumerate(operations):
            with _explaining(operation, index):
                if operation.get("op") == "copy" and "from" in operation:
                    # Measured before it is made. Going through JSON is also far quicker than the library's copy.
                    value = exact_json.encode(resolve_pointer(store, operation["from"]))
                    if (copied := copied + len(value)) > (most := limits.large_request_bytes):
                        raise TooLarge(f"The patch copies over {most:,} bytes (limit large_request_bytes).")
                    operation.update(op="add", value=exact_json.decode(value))
                store = JsonPatch([operation]).apply(store, in_place=True)
            # Each operation on a long array shifts all of it, and other jobs must not wait for thousands of those.
            await asyncio.sleep(0)
        result = exact_json.encode(store)
    except RecursionError:
        raise too_deep from None
    if exact_json.nests_deeper(result, limits.json_depth):
        raise too_deep
    return result


@contextmanager
def _explaining(operation: dict[str, Any], index: int) -> Iterator[None]:
    # The library's own messages can quote the whole store.
    where = f"Operation {index} ({str(operation.get('op'))[:20]} at {str(operation.get('path'))[:300]!r})"
    try:
        yield
    except JsonPatchTestFailed:
        raise Conflict(f"{where} found another value. Read the store again, then retry.") from None
    except JsonPointerException:
        raise Invalid(f"{where} has a path that is not in the store. Paths begin inside `store`.") from None
    except (JsonPatchException, TypeError, LookupError, ValueError) as error:
        raise Invalid(f"{where} cannot be applied: {str(error)[:200]}.") from None
