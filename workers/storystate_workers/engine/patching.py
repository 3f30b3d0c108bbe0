"""JSON Patch, kept from growing a store beyond what could have been sent whole."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import msgspec
from jsonpatch import JsonPatch, JsonPatchException, JsonPatchTestFailed
from jsonpointer import JsonPointerException, resolve_pointer, unescape
from msgspec import Raw

from storystate import exact_json, pacing
from storystate.contracts.limits import Limits
from storystate.errors import Conflict, Invalid, TooLarge
from storystate_workers.engine import large_json

MAX_OPERATIONS = 20_000

_decode_properties = msgspec.json.Decoder(dict[str, Raw]).decode


async def patched(document: bytes, patch: bytes, limits: Limits) -> bytes:
    # A property stays as text until an operation names it, so a long history costs a change of one stat little.
    store: Any = _decode_properties(document)
    operations, copied = await large_json.read(patch), 0
    if len(operations) > MAX_OPERATIONS:
        raise TooLarge(f"A patch may have {MAX_OPERATIONS:,} operations. PUT the whole store instead.")
    if not all(isinstance(operation, dict) for operation in operations):
        raise Invalid("Each of a patch's operations must be an object, with `op` and `path`.")
    too_deep = Invalid(f"The patch nests the store more than {limits.json_depth} levels deep (limit json_depth).")
    try:
        for index, operation in enumerate(operations):
            with _explaining(operation, index):
                await _decode_named(store, operation)
                if operation.get("op") == "copy" and "from" in operation:
                    # Measured before it is made. Going through JSON is also far quicker than the library's copy.
                    value = exact_json.encode(resolve_pointer(store, operation["from"]))
                    if (copied := copied + len(value)) > (most := limits.large_request_bytes):
                        raise TooLarge(f"The patch copies over {most:,} bytes (limit large_request_bytes).")
                    operation.update(op="add", value=await large_json.read(value))
                store = JsonPatch([operation]).apply(store, in_place=True)
            # Each operation on a long array shifts all of it, and other jobs must not wait for thousands of those.
            await asyncio.sleep(0)
        decoded = (
            store
            if not isinstance(store, dict)
            else {name: value for name, value in store.items() if not isinstance(value, Raw)}
        )
        if await large_json.nests_deeper(exact_json.encode(decoded), limits.json_depth):
            raise too_deep
        return exact_json.encode(store)
    except RecursionError:
        raise too_deep from None


async def _decode_named(store: Any, operation: dict[str, Any]) -> None:
    for pointer in (operation.get("path"), operation.get("from")):
        if isinstance(store, dict) and isinstance(pointer, str):
            async for name in pacing.paced([unescape(pointer.split("/")[1])] if "/" in pointer else store):
                if isinstance(store.get(name), Raw):
                    store[name] = await large_json.read(bytes(store[name]))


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
