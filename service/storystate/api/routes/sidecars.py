"""A conversation's stores and debug logs as files that are named after the conversation and the agent."""

import re
from collections import defaultdict
from collections.abc import Iterator
from urllib.parse import quote

from litestar import Response, get
from litestar.params import FromPath

from storystate import exact_json
from storystate.api.access import AUTHOR
from storystate.api.answers import zip_attachment
from storystate.api.parameters import CONVERSATION, TurnQuery
from storystate.api.request import ApiRequest
from storystate.contracts.activity import DebugLog
from storystate.contracts.characters import DEFAULT_STORE_SUFFIX
from storystate.contracts.stores import ListStores, StoreList
from storystate.errors import ServerProblem
from storystate.storage.keys import digest
from storystate.storage.redis.transaction import until_fresh
from storystate.storage.state import debug_log

LOG_SUFFIX = ".agent-log.json"
# Leaves room for a digest and a suffix in the 255 bytes that a file's name may have.
MAX_STEM_BYTES = 200
_UNFIT_FOR_A_NAME = re.compile(r'[\\:*?"<>|%]|^\.')


@get(f"{CONVERSATION}/export", opt=AUTHOR, tags=["Conversations"], media_type="application/octet-stream")
@until_fresh
async def export_conversation(
    request: ApiRequest, conversation_id: FromPath[str], turn: TurnQuery = None
) -> Response[bytes]:
    """A zip with `{conversation}.{agent}.agent.json` for each store, and `….agent-log.json` for each debug log."""
    answer = await request.services.dispatcher.to_conversation(request.caller, conversation_id, ListStores(turn))
    stores = answer.decode(StoreList)
    if stores.errors:
        raise ServerProblem(f"The store of {min(stores.errors)!r} cannot be read. The operator's log has the cause.")
    log = await debug_log.read((await request.conversation(conversation_id)).records)
    return await zip_attachment(conversation_id, _files(conversation_id, stores, log))


def _files(conversation_id: str, stores: StoreList, log: DebugLog) -> Iterator[tuple[str, bytes]]:
    files: defaultdict[str, dict[str, bytes]] = defaultdict(dict)
    for view in stores.stores:
        files[view.agent][DEFAULT_STORE_SUFFIX] = bytes(view.store)
    for agent in sorted({entry.agent for entry in log.entries} | log.injections.keys()):
        entries = [entry for entry in log.entries if entry.agent == agent]
        files[agent][LOG_SUFFIX] = exact_json.encode({"entries": entries, "injection": log.injections.get(agent)})
    taken: set[str] = set()
    for agent, by_suffix in files.items():
        stem = _stem(f"{conversation_id}.{agent}", taken)
        yield from ((stem + suffix, exact_json.pretty(content)) for suffix, content in by_suffix.items())


def _stem(name: str, taken: set[str]) -> str:
    """`name` if any disk can hold it beside the others, or else something like it."""
    stem = _UNFIT_FOR_A_NAME.sub(lambda found: "%2E" if found[0] == "." else quote(found[0]), name)
    if len(stem.encode()) > MAX_STEM_BYTES or stem.casefold() in taken:
        stem = f"{stem.encode()[:MAX_STEM_BYTES].decode(errors='ignore')}~{digest(name)[:8]}"
    taken.add(stem.casefold())
    return stem


ROUTES = [export_conversation]
