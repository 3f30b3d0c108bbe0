"""Writing a JSON document that is too large to hold."""

import secrets
from collections.abc import AsyncIterator

from msgspec import Raw, Struct
from msgspec.structs import replace

from storystate import exact_json

Pieces = AsyncIterator[bytes]

# No document has it, since nobody can guess it.
_GAP = secrets.token_hex(16).encode()


async def with_lists(frame: Struct, **lists: AsyncIterator[bytes | Pieces]) -> Pieces:
    """The struct, with these fields filled in as their encoded items come. Name them in the struct's order."""
    opening, *afters = exact_json.encode(replace(frame, **dict.fromkeys(lists, Raw(b"[%b]" % _GAP)))).split(_GAP)
    yield opening
    for items, after in zip(lists.values(), afters, strict=True):
        separator = b""
        async for item in items:
            yield separator
            separator = b","
            if isinstance(item, bytes):
                yield item
            else:
                async for piece in item:
                    yield piece
        yield after


async def in_chunks(pieces: Pieces, least: int) -> Pieces:
    """Joins pieces until they have so many bytes. One that has them by itself is not copied."""
    joined, size = list[bytes](), 0
    async for piece in pieces:
        if len(piece) >= least and size:
            yield b"".join(joined)
            joined, size = [], 0
        joined.append(piece)
        if (size := size + len(piece)) >= least:
            yield b"".join(joined)
            joined, size = [], 0
    yield b"".join(joined)


async def after(first: bytes, rest: Pieces) -> Pieces:
    yield first
    del first
    async for piece in rest:
        yield piece
