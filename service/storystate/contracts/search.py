from datetime import datetime

from msgspec import Struct

from storystate.contracts.jobs import Operation
from storystate.contracts.messages import MessageRole

MAX_QUERY_LENGTH = 1000


class SearchHistory(Operation):
    read_only = True
    query: str
    is_regex: bool
    limit: int
    turn: str | None


class SearchHit(Struct):
    id: str
    role: MessageRole
    name: str | None
    turn: str
    time: datetime
    # The date, the speaker, and the text around the best match, on one line.
    excerpt: str


class SearchResults(Struct):
    turn: str
    hits: list[SearchHit]
    total: int
