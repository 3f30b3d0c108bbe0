"""The export engine's request."""

from msgspec import Struct

from storystate.contracts.importing import CardFormat

ENGINE = "storystate_workers.exporting.engine"


class WriteCard(Struct):
    character_id: str
    files: dict[str, bytes]
    format: CardFormat
    # In seconds since 1970.
    now: int
