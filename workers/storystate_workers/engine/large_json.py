"""Decoding JSON that may be large. msgspec alone keeps the interpreter until it is done, even in a thread."""

from typing import Any

from storystate import exact_json, json_pieces, pacing

WHOLE_BYTES = 512 * 1024
# For text whose depth was checked when it was stored.
ANY_DEPTH = 10_000


def decode(data: bytes, max_depth: int | None = None) -> Any:
    """As `exact_json.decode`. In a thread, it lets the event loop turn between pieces."""
    if len(data) <= WHOLE_BYTES:
        return exact_json.decode(data, max_depth)
    tree = json_pieces.Tree()
    for span in filter(None, json_pieces.spans(data, max_depth or ANY_DEPTH)):
        tree.add(json_pieces.Piece.read(data, span))
    return tree.value


async def read(data: bytes) -> Any:
    return await pacing.aside(pacing.items_in(data), decode, data)


async def with_names_once(data: bytes) -> bytes:
    """The API spells a body a piece at a time, so an object may still have one name in two of them."""
    if len(data) <= json_pieces.PIECE_BYTES:
        return data
    return await pacing.aside(pacing.items_in(data), lambda: exact_json.encode(decode(data)))


async def nests_deeper(data: bytes, limit: int) -> bool:
    if len(data) <= json_pieces.PIECE_BYTES:
        return exact_json.nests_deeper(data, limit)
    try:
        async for _ in pacing.paced(json_pieces.spans(data, limit)):
            pass
    except exact_json.TooDeep:
        return True
    return False
