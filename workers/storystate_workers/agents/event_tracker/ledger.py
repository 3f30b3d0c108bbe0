"""The time log, and the clock that replaying it gives."""

from collections.abc import Iterable
from datetime import datetime, timedelta
from decimal import Decimal
from itertools import accumulate
from typing import Annotated

from msgspec import Meta, Struct

from storystate_workers.agents.event_tracker import dates, durations
from storystate_workers.engine.failures import AgentError
from storystate_workers.engine.parts import Name

Instant = Annotated[
    str,
    Meta(
        # `from_stored` enforces it, with a message that people can read.
        extra_json_schema={"pattern": dates.STORED.pattern},
        description="A story date without a time zone, such as 1905-12-03T09:00.",
    ),
]


def check_minutes(minutes: Decimal) -> None:
    if not (minutes.is_finite() and 0 <= minutes <= durations.MOST_MINUTES):
        raise ValueError(f"Expected `minutes` from 0 to {durations.MOST_MINUTES:,}")


def later(moment: datetime, span: timedelta) -> datetime:
    try:
        return moment + span
    except OverflowError:
        raise AgentError("That would take story time outside the years 1 to 9999.") from None


class Advance(Struct, tag="advance", tag_field="kind", forbid_unknown_fields=True):
    minutes: Decimal
    note: str = ""

    def __post_init__(self) -> None:
        check_minutes(self.minutes)


class Keyframe(Struct, tag="keyframe", tag_field="kind", forbid_unknown_fields=True):
    """Sets the clock, whatever came before."""

    date: Instant
    note: str = ""

    def __post_init__(self) -> None:
        self.date = dates.stored(dates.from_stored(self.date))


class Label(Struct, tag="label", tag_field="kind", forbid_unknown_fields=True):
    """Names the moment in the story's own calendar, which is shown until the next keyframe. No time passes."""

    label: Name
    note: str = ""


Record = Advance | Keyframe | Label


class Clock(Struct, frozen=True, array_like=True):
    now: datetime
    # In manual mode: the latest label, and when it was given.
    label: tuple[str, datetime] | None = None

    @classmethod
    def starting(cls, start: datetime, label: str | None) -> "Clock":
        return cls(start, (label, start) if label else None)

    @property
    def is_manual(self) -> bool:
        return self.label is not None

    def after(self, record: Record) -> "Clock":
        match record:
            case Advance():
                return Clock(later(self.now, durations.span_of(record.minutes)), self.label)
            case Keyframe():
                return Clock(dates.from_stored(record.date))
            case Label():
                return Clock(self.now, (record.label, self.now))

    def written(self) -> str:
        if self.label is None:
            return dates.written(self.now)
        label, given = self.label
        return label if given == self.now else f"{label} ({durations.spoken(self.now - given)} later)"


def replay(start: Clock, log: Iterable[Record]) -> list[Clock]:
    """The clock at the start, and after each record."""
    return list(accumulate(log, Clock.after, initial=start))
