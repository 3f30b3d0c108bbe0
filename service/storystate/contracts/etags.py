from hashlib import blake2b

from storystate import pacing
from storystate.errors import PreconditionFailed


def etag_of(content: bytes) -> str:
    return f'"{blake2b(content, digest_size=12).hexdigest()}"'


async def paced_etag_of(content: bytes) -> str:
    return await pacing.aside(pacing.items_in(content), etag_of, content)


def check_if_match(header: str | None, what: str, *current: str) -> None:
    if header is None:
        return
    # Proxies that compress an answer mark its tag as weak, and clients send it back that way.
    given = {tag.strip().removeprefix("W/").strip('"') for tag in header.split(",")}
    if given.isdisjoint({"*", *(tag.strip('"') for tag in current)}):
        raise PreconditionFailed(f"{what} has changed since the ETag in If-Match. Read it again, then retry.")


def check_is_new(create_only: bool, what: str, *, exists: bool) -> None:
    if create_only and exists:
        raise PreconditionFailed(f"{what} exists already. Choose another name, or leave out If-None-Match.")
