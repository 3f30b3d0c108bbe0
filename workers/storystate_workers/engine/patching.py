"""JSON Patch, kept from growing a store beyond what could have been sent whole."""

from typing import Any

from jsonpatch import JsonPatch, JsonPatchException, JsonPatchTestFailed
from jsonpointer import JsonPointerException, resolve_pointer

from storystate import exact_json
from storystate.contracts.limits import Limits
from storystate.errors import Conflict, Invalid, TooLarge

MAX_OPERATIONS = 20_000


def patched(document: bytes, patch: bytes, limits: Limits) -> bytes:
    store, operations, copied = exact_json.decode(document), exact_json.decode(patch), 0
    if len(operations) > MAX_OPERATIONS:
        raise TooLarge(f"A patch may have {MAX_OPERATIONS:,} operations. PUT the whole store instead.")
    too_deep = Invalid(f"The patch nests the store more than {limits.json_depth} levels deep (limit json_depth).")
    try:
        for index, operation in enumerate(operations):
            store = _apply(store, operation, index)
            if operation["op"] == "copy":
                copied += len(exact_json.encode(resolve_pointer(store, operation["from"], None)))
            if copied > limits.large_request_bytes:
                raise TooLarge(
                    f"The patch copies over {limits.large_request_bytes:,} bytes (limit large_request_bytes)."
                )
        result = exact_json.encode(store)
    except RecursionError:
        raise too_deep from None
    if exact_json.nests_deeper(result, limits.json_depth):
        raise too_deep
    return result


def _apply(store: Any, operation: dict[str, Any], index: int) -> Any:
    # The library's own messages can quote the whole store.
    where = f"Operation {index} ({str(operation.get('op'))[:20]} at {str(operation.get('path'))[:300]!r})"
    try:
        return JsonPatch([operation]).apply(store, in_place=True)
    except JsonPatchTestFailed:
        raise Conflict(f"{where} found another value. Read the store again, then retry.") from None
    except JsonPointerException:
        raise Invalid(f"{where} has a path that is not in the store. Paths begin inside `store`.") from None
    except (JsonPatchException, TypeError, LookupError, ValueError) as error:
        raise Invalid(f"{where} cannot be applied: {str(error)[:200]}.") from None
