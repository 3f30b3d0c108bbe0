"""The tracker's store."""

from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

from msgspec import structs

from storystate import exact_json
from storystate.contracts.stores import Beginning
from storystate_workers.agents.event_tracker import dates, durations
from storystate_workers.agents.event_tracker.events import Event, FiredEvent
from storystate_workers.agents.event_tracker.ledger import Clock, Instant, Keyframe, Record, later, replay
from storystate_workers.engine.failures import InvalidStore
from storystate_workers.engine.parts import Item, Name, Series, Table, Value
from storystate_workers.engine.store import Changes, TypedStore


class Passage(NamedTuple):
    """What came of adding a record to the log."""

    clock: Clock
    fired: list[Event]
    warned: list[Event]


class Timeline(TypedStore):
    start = Value[str | None](Instant | None, None)
    # Begins the story in manual mode.
    start_label = Value[str | None](Name | None, None)
    log = Series[Record](Record)
    events = Table[Event](Event)
    fired = Series[FiredEvent](FiredEvent)
    # Where the replay ends, kept so that moving time reads none of the log. None until the start is pinned.
    end = Value[Clock | None](Clock | None, None, derived=True)

    async def clock(self) -> Clock:
        return await self.end.get() or (await self.replayed())[-1]

    async def beginning(self) -> Clock:
        """The present stands in for a start that is not pinned yet."""
        start = await self.start.get()
        present = datetime.now(UTC).replace(second=0, microsecond=0, tzinfo=None)
        return Clock.starting(present if start is None else dates.from_stored(start), await self.start_label.get())

    async def records(self) -> list[Record]:
        return [record.value for record in await self.log.items()]

    async def replayed(self) -> list[Clock]:
        return replay(await self.beginning(), await self.records())

    async def pin(self) -> None:
        if await self.end.get() is None:
            await self._settle()

    async def record(self, record: Record) -> Passage:
        clock = (await self.clock()).after(record)
        await self.log.append(record)
        await self.end.set(clock)
        return await self._passage_to(clock)

    async def merge(self, changes: Changes, *, wins: bool) -> list[str]:
        """Time that passed on both sides adds up. A date is set only on the clock that it was worked out from."""
        end = changes.pop(self.end.collection, {}).get("")
        start = changes.get(self.start.collection, {}).get("")
        was = end and end.before and end.before.value
        if start and start.before is None and await self.start.get():
            # Both sides pinned it.
            del changes[self.start.collection]
        has_moved = was is not None and was != await self.cells.get(self.end.collection, "")
        records, fired = self.log.take_appended(changes), self.fired.take_appended(changes)
        fired = await self._fired_here_too(changes, fired, wins=wins)
        lost = await super().merge(changes, wins=wins)
        for record in records:
            if isinstance(record.value, Keyframe) and has_moved and not wins:
                lost.append("date")
            else:
                self.log.append_again(record)
        known = [item.value for item in await self.fired.items()] if fired else []
        for event in fired:
            if event.value not in known:
                self.fired.append_again(event)
        if await self.start.get() is None:
            await self.end.set(None)
        else:
            await self._settle()
            if records:
                await self._passage_to(await self.clock())
        return lost

    async def replace(self, document: bytes) -> None:
        await super().replace(document)
        try:
            clock = (await self.replayed())[-1]
        except ValueError as error:
            raise InvalidStore(f"The store's start is wrong: {error}.") from None
        if await self.start.get():
            await self._settle()
            return
        # An unpinned store waits for its first use, which must not be where its faults come to light.
        for event in await self.events.items():
            event.value.anchored(clock.now)
        await self.end.set(None)

    async def edit(self, document: bytes) -> None:
        """A new start moves the whole story, so the events that were left alone move with it."""
        start, before = await self.start.get(), await self.end.get()
        events = {item.key: item.value for item in await self.events.items()}
        fired = await self.fired.items()
        await self.replace(document)
        if not await self.log.count():
            await self.fired.replace([])
        if before is None or await self.start.get() == start:
            return
        now = (await self.clock()).now
        for event_id, event, _ in await self.events.items():
            if event.at and event_id in events and event.at == events[event_id].at:
                moved = structs.replace(event, at=_shifted(event.at, now - before.now))
                await self.events.put(event_id, moved if await self.start.get() else moved.relative(now))
        if await self.fired.items() == fired:
            await self.fired.replace(
                [FiredEvent(event.description, _shifted(event.at, now - before.now)) for _, event, _ in fired]
            )

    async def count(self) -> int:
        return await self.events.count() + await self.log.count()

    async def view(self) -> dict[str, Any]:
        clocks = await self.replayed()
        first, last = clocks[0], clocks[-1]
        return {
            "pinned": await self.start.get() is not None,
            "start": first.written(),
            "now": dates.stored(last.now),
            "date": last.written(),
            "manual": last.is_manual,
            "elapsed_minutes": durations.minutes_of(last.now - first.now),
            "log": [{"at": dates.stored(clock.now), "date": clock.written()} for clock in clocks[1:]],
            "events": {item.key: _countdown(item.value, last) for item in await self.events.items()},
        }

    async def as_default(self, begin: Beginning) -> bytes:
        clock = await self.clock()
        first = clock if begin == "now" else await self.beginning()
        return exact_json.encode(
            {
                "start": await self.start.get() and dates.stored(first.now),
                "start_label": first.label and first.label[0],
                "log": [],
                "events": {item.key: item.value.relative(clock.now) for item in await self.events.items()},
            }
        )

    async def _fired_here_too(
        self, changes: Changes, fired: list[Item[FiredEvent]], *, wins: bool
    ) -> list[Item[FiredEvent]]:
        """An event that differs here, or that fired by another branch's clock, is left for this clock to fire."""
        changed = changes.get(self.events.collection, {})
        for key, (before, after) in list(changed.items()) if fired else ():
            if before and (wins or before.value != await self.cells.get(self.events.collection, key)):
                description = exact_json.decode(before.value)["description"]
                others = [item for item in fired if item.value.description != description]
                if len(others) < len(fired) and after is None:
                    del changed[key]
                fired = others
        return fired

    async def _passage_to(self, clock: Clock) -> Passage:
        passage = Passage(clock, [], [])
        for event_id, event, _ in sorted(await self.events.items(), key=lambda item: item.value.remaining(clock.now)):
            if event.remaining(clock.now) <= timedelta(0):
                await self.events.delete(event_id)
                await self.fired.append(FiredEvent(event.description, dates.stored(event.due(clock.now))))
                passage.fired.append(event)
            elif minutes := event.new_warning(clock.now):
                event.warned = minutes
                await self.events.put(event_id, event)
                passage.warned.append(event)
        return passage

    async def _settle(self) -> None:
        """Fix the start, and work out all that follows from it."""
        clocks = await self.replayed()
        await self.start.set(dates.stored(clocks[0].now))
        await self.end.set(clocks[-1])
        for event_id, event, _ in await self.events.items():
            if event.at is None:
                await self.events.put(event_id, event.anchored(clocks[-1].now))


def _shifted(instant: str, span: timedelta) -> str:
    return dates.stored(later(dates.from_stored(instant), span))


def _countdown(event: Event, clock: Clock) -> dict[str, Any]:
    remaining = event.remaining(clock.now)
    return {
        "remaining_minutes": durations.minutes_of(remaining),
        "remaining": durations.spoken(remaining) if remaining > timedelta(0) else "due now",
        "date": None if clock.is_manual else dates.written(event.due(clock.now)),
    }
