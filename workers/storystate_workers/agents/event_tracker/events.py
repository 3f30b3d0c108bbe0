"""Events: instants on the story's timeline, which announce themselves as the clock comes near."""

from datetime import datetime, timedelta
from decimal import Decimal
from typing import Annotated, Literal

from msgspec import Meta, Struct

from storystate_workers.agents.event_tracker import dates, durations
from storystate_workers.agents.event_tracker.ledger import Clock, Instant, check_minutes, later
from storystate_workers.engine.parts import Title

WarningMinutes = Literal[5, 10]
WARNINGS: tuple[WarningMinutes, ...] = (5, 10)


class Event(Struct, forbid_unknown_fields=True, omit_defaults=True):
    description: Title
    at: Instant | None = None
    minutes: Annotated[Decimal | None, Meta(description="Instead of `at`: this long from now.")] = None
    warned: Annotated[WarningMinutes | None, Meta(description="The nearest warning that is behind it.")] = None

    def __post_init__(self) -> None:
        if self.minutes is not None and self.at is None:
            check_minutes(self.minutes)
        elif self.minutes is None and self.at is not None:
            self.at = dates.stored(dates.from_stored(self.at))
        else:
            raise ValueError("Expected either `at` or `minutes`")

    def remaining(self, now: datetime) -> timedelta:
        return durations.span_of(self.minutes or Decimal(0)) if self.at is None else dates.from_stored(self.at) - now

    def due(self, now: datetime) -> datetime:
        return later(now, self.remaining(now))

    def anchored(self, now: datetime) -> "Event":
        """At an absolute instant. One that begins within a warning's minutes never gets that warning."""
        if self.at is not None:
            return self
        return Event(self.description, dates.stored(self.due(now)), warned=warning_for(self.remaining(now)))

    def relative(self, now: datetime) -> "Event":
        return Event(self.description, minutes=durations.minutes_of(max(self.remaining(now), timedelta(0))))

    def new_warning(self, now: datetime) -> WarningMinutes | None:
        """A step across both warnings gives only the nearer."""
        minutes = warning_for(self.remaining(now))
        return minutes if minutes and (self.warned is None or minutes < self.warned) else None

    def when(self, clock: Clock) -> str:
        remaining = self.remaining(clock.now)
        # Only an edit of the store leaves an event overdue. It fires when time next moves.
        if remaining <= timedelta(0):
            return "due now"
        countdown = f"in {durations.spoken(remaining)}"
        return countdown if clock.is_manual else f"{dates.written(self.due(clock.now))} ({countdown})"


class FiredEvent(Struct, forbid_unknown_fields=True):
    description: Title
    at: Instant

    def __post_init__(self) -> None:
        self.at = dates.stored(dates.from_stored(self.at))


def warning_for(remaining: timedelta) -> WarningMinutes | None:
    return next((minutes for minutes in WARNINGS if remaining <= timedelta(minutes=minutes)), None)
