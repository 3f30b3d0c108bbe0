"""The headers of a chat request, which every chat route takes."""

from dataclasses import dataclass
from typing import Annotated, Any, get_args
from urllib.parse import unquote_to_bytes

from litestar.di import Provide
from litestar.params import HeaderParameter

from storystate.contracts.chat import ReplyOptions
from storystate.contracts.names import check_id
from storystate.contracts.prompts import CardSource, HistorySource
from storystate.contracts.tracking import TrackingMode
from storystate.errors import Invalid

TurnHeader = Annotated[
    str | None, HeaderParameter(name="StoryState-Turn", description="The reply's turn, percent-encoded.")
]
ParentHeader = Annotated[
    str | None, HeaderParameter(name="StoryState-Parent", description="Where it begins. Default: inferred.")
]
ActivityHeader = Annotated[
    bool, HeaderParameter(name="StoryState-Activity", description="Also report the agents' calls and their results.")
]

KindHeader = Annotated[
    str | None,
    HeaderParameter(name="StoryState-Kind", description='`quiet` and `impersonate` act as `tool_choice: "none"`.'),
]
TrackingHeader = Annotated[
    str | None,
    HeaderParameter(name="StoryState-Tracking", description="How state changes: `auto`, `tools`, `after` or `both`."),
]
HistoryHeader = Annotated[
    str | None,
    HeaderParameter(
        name="StoryState-History", description="`client`, or `stored` if the request has only what is new."
    ),
]
CardHeader = Annotated[
    str | None,
    HeaderParameter(name="StoryState-Card", description="`service`, or `client` if the request has the card's text."),
]
WindowHeader = Annotated[
    int | None, HeaderParameter(name="StoryState-Context-Tokens", ge=1, le=10**9, description="The model's window.")
]
SpeakerHeader = Annotated[
    str | None,
    HeaderParameter(name="StoryState-Speaker", description="The member of the cast who replies, percent-encoded."),
]
OUTSIDE_THE_STORY = ("quiet", "impersonate")


@dataclass(frozen=True)
class Choices:
    turn: str | None
    parent: str | None
    is_outside_the_story: bool
    options: ReplyOptions


def read_choices(
    turn: TurnHeader = None,
    parent: ParentHeader = None,
    kind: KindHeader = None,
    tracking: TrackingHeader = None,
    history: HistoryHeader = None,
    card: CardHeader = None,
    window: WindowHeader = None,
    speaker: SpeakerHeader = None,
) -> Choices:
    options = ReplyOptions(
        tracking=_choice("StoryState-Tracking", tracking, TrackingMode),
        history=_choice("StoryState-History", history, HistorySource),
        card=_choice("StoryState-Card", card, CardSource),
        context_tokens=window,
        speaker=id_in(speaker, "character"),
    )
    return Choices(id_in(turn, "turn"), id_in(parent, "turn"), (kind or "").lower() in OUTSIDE_THE_STORY, options)


# For a controller's `dependencies`.
CHOICES = {"choices": Provide(read_choices, sync_to_thread=False)}


def id_in(header: str | None, kind: str) -> str | None:
    if not header:
        return None
    try:
        return check_id(kind, unquote_to_bytes(header.encode("latin-1")).decode())
    except UnicodeError:
        raise Invalid(f"A {kind}'s id in a header must be UTF-8, percent-encoded.") from None


def _choice(name: str, header: str | None, kind: Any) -> Any:
    if header and header.lower() not in get_args(kind):
        raise Invalid(f"{name} is {header[:50]!r}, but must be one of: {', '.join(get_args(kind))}.")
    return header.lower() if header else None
