"""Describing what an author may set in config.json, so that a form can be made from its JSON Schema."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from storystate.contracts.characters import Scope


def option(
    title: str,
    description: str | None = None,
    *,
    labels: dict[str, str] | None = None,
    unset: str | None = None,
    holds: Literal["prose", "file", "tools"] | None = None,
    item: str | None = None,
) -> Meta:
    """`labels` name its choices, and `item` one of its members. `unset` says what applies without it, where that is
    no fixed default.
    """
    hints = {"x-labels": labels, "x-unset": unset, "x-holds": holds, "x-item": item}
    return Meta(title=title, description=description, extra_json_schema={k: v for k, v in hints.items() if v})


class NoOptions(Struct):
    pass


class SharedOptions(Struct, rename="camel"):
    """Those that the engine reads from an entry, whichever its agent is."""

    context_file: Annotated[str, option("Data file", holds="file")] = ""
    description: Annotated[
        str, option("What the tool is for", "The model reads this to decide when to call it.", holds="prose")
    ] = ""
    scope: Annotated[
        Scope,
        option(
            "Keep its store",
            "A store does not move when you change this.",
            labels={"conversation": "For each conversation", "user": "For each player, across conversations"},
        ),
    ] = "conversation"
    public: Annotated[bool, option("Players may see its store", "For a stat bar or a quest log on the site.")] = False
    track: Annotated[bool, option("Tracking may change its store", "Otherwise only its tools and commands do.")] = True
    debug: Annotated[bool, option("Log what it does", "Playtest then has a log of its calls.")] = False
