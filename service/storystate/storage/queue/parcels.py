"""A large job, or a large answer, goes through Redis in pieces beside the queue. The queue carries only its name.

Like the queue, a parcel lives in Redis's memory alone. Whoever is done with it removes it, or else it expires.
"""

import secrets
from contextlib import suppress
from io import BytesIO

from msgspec.structs import replace

from storystate.contracts.jobs import Answer, Parcel
from storystate.errors import Outcome, Throttled, Unavailable
from storystate.fairness import loading
from storystate.storage import keys
from storystate.storage.queue.jobs import ANSWER_KEEP_MS
from storystate.storage.redis.database import Database, Script

LARGEST_UNPACKED = 1024 * 1024
PIECE_BYTES = 256 * 1024

_ADD = Script("add_to_parcel")


async def pack(database: Database, content: bytes | memoryview, keep_ms: int) -> Parcel:
    parcel = Parcel(secrets.token_hex(16), len(content))
    try:
        for start in range(0, len(content), PIECE_BYTES):
            piece = bytes(content[start : start + PIECE_BYTES])
            await database.run(_ADD, (keys.parcel(parcel.name),), start, piece, keep_ms)
    except BaseException as failure:
        remove(database, parcel)
        if isinstance(failure, Unavailable):
            raise Unavailable(failure.detail) from None
        raise
    return parcel


async def unpack(database: Database, parcel: Parcel, outcome: Outcome = "not_applied") -> bytes:
    """`outcome` is the request's, should the parcel be lost."""
    # It grows in place, where joining the pieces would copy them all in one step.
    content = BytesIO()
    while (size := content.tell()) < parcel.size:
        try:
            piece = await database.call("HGET", keys.parcel(parcel.name), size)
        except Unavailable as failure:
            raise Unavailable(failure.detail, outcome) from None
        if not piece:
            raise Unavailable("The database lost a large request or its answer on the way. Retry.", outcome)
        content.write(piece)
    return content.getvalue()


def remove(database: Database, parcel: Parcel | None) -> None:
    """Without waiting for it."""
    if parcel:
        database.call("UNLINK", keys.parcel(parcel.name)).cancel()


async def pack_answer(database: Database, answer: Answer) -> Answer:
    """As it is, if it is small or Redis has no room."""
    if len(answer.body) > LARGEST_UNPACKED:
        with suppress(Unavailable):
            return replace(answer, body=b"", parcel=await pack(database, answer.body, ANSWER_KEEP_MS))
    return answer


async def unpack_answer(database: Database, answer: Answer, outcome: Outcome) -> Answer:
    if answer.parcel is None:
        return answer
    try:
        await loading.make_room(answer.parcel.size)
        return replace(answer, body=await unpack(database, answer.parcel, outcome), parcel=None)
    except Throttled as no_room:
        # A 429 would say that the request has changed nothing.
        raise no_room if outcome == "not_applied" else Unavailable(no_room.detail, outcome) from None
    finally:
        remove(database, answer.parcel)
