import asyncio
from decimal import Decimal
from typing import Annotated

from msgspec import Meta

from storystate_workers.agents.event_tracker import dates, durations, finding
from storystate_workers.agents.event_tracker.events import Event
from storystate_workers.agents.event_tracker.ledger import Advance, Clock, Keyframe, Label, Record
from storystate_workers.agents.event_tracker.timeline import Timeline
from storystate_workers.engine import ids
from storystate_workers.engine.agent import Context, Example
from storystate_workers.engine.budget import Block, bullet, listing
from storystate_workers.engine.builtin import BuiltIn, command, tool, tracked, trimmed
from storystate_workers.engine.failures import AgentError
from storystate_workers.engine.paging import Offset, page
from storystate_workers.engine.parts import MAX_TITLE_LENGTH, Item, Name, Title
from storystate_workers.engine.words import first_word

GUARDED_MINUTES = 240

Note = Annotated[str, Meta(max_length=2000, description="What happened, in a few words that find_event can match.")]


class EventTracker(BuiltIn):
    """Story time as a ledger: the date, a searchable log of how time passed, and events that count down on it."""

    name = "studio.event-tracker"
    store_type = Timeline
    macros = frozenset({"storydate"})
    guidance = (
        "The date and the coming events are listed under Story time; that clock moves only when you move it. In "
        "each reply, call advance_time with the minutes that the scene really took and a short note. For a skip to "
        "another day, call set_date. Give every deadline to add_event, and narrate an event when a result says that "
        "it fired. Ask find_event when something happened or is due, and never guess."
    )
    examples = (
        Example(
            "I keep watch for three hours.",
            "Nothing stirs outside the camp.",
            "Time passed, 3 hours, which is 180 minutes. Changes: time up 180 minutes.",
            [("advance_time", {"minutes": 180})],
            "## Story time\nIt is now Friday, June 5, 1896, 9:00 PM.",
        ),
        Example(
            "I sit down and read.",
            "A quarter of an hour later, the bell rings.",
            "Time passed, a quarter of an hour. Changes: time up 15 minutes.",
            [("advance_time", {"minutes": 15})],
        ),
    )

    async def prepare(self, context: Context[Timeline]) -> None:
        await context.store.pin()

    async def macro(self, context: Context[Timeline], name: str, argument: str) -> str:
        return " ".join((await context.store.clock()).written().split())

    async def load(self, context: Context[Timeline], budget: int) -> Block | None:
        clock = await context.store.clock()
        heading = f"## Story time\n{_now(clock)}"
        fetch = "Read them with list_events or find_event."
        block = await context.store.events.block(heading, lambda event: _line(event, clock), budget, fetch)
        return block or Block(heading)

    @tracked("Story time passes. From 240 minutes on, also give confirm: true.", "confirm")
    @tool
    async def advance_time(
        self,
        context: Context[Timeline],
        minutes: Annotated[Decimal, Meta(description="Minutes of story time. Fractions are fine: 0.5 is 30 seconds.")],
        note: Note = "",
        confirm: Annotated[bool, Meta(description="True only if four hours or more really passed.")] = False,
    ) -> str:
        """Record story time that has passed. Count what a clock in the scene would show: an ordinary exchange takes
        1 to 3 minutes, a kiss or a sword stroke 0.5, a meal 30. A dramatic moment is not a long one. To skip to
        another day, use set_date."""
        try:
            advance = Advance(minutes, note)
        except ValueError as error:
            raise AgentError(f"{error}. To go back in time, use set_date.") from None
        if minutes >= GUARDED_MINUTES and not confirm:
            raise AgentError(
                f"No time has passed: {durations.spoken(durations.span_of(minutes))} is a long time for one step. "
                "If the story really skipped that long, call again with confirm: true. Otherwise send a realistic "
                "estimate; an ordinary exchange takes 1 to 3 minutes, however dramatic."
            )
        return await _pass_time(context, advance)

    @tracked("The story jumps to a stated date.")
    @tool
    async def set_date(
        self,
        context: Context[Timeline],
        date: Annotated[
            Name,
            Meta(description="A whole date, such as 1905-12-04 7:30 AM, or one in the story's own calendar."),
        ],
        note: Note = "",
    ) -> str:
        """Jump forwards or back to a date. For "the next morning" or "three days later", work the date out from the
        current one. Without a time it is 9:00 AM. A date in an invented calendar is only shown and passes no time,
        so call advance_time for the time that went by."""
        try:
            moment = await asyncio.to_thread(dates.read, date := trimmed(date, "date"), context.language)
        except AgentError as error:
            raise AgentError(f"{error.message} {_now(await context.store.clock())}") from None
        if moment:
            return await _pass_time(context, Keyframe(dates.stored(moment), note))
        told = await _pass_time(context, Label(date, note))
        return f"{told}\nThis is a label in the story's own calendar, so no time passed. advance_time moves events on."

    @tracked("Something is due after a stated time, such as 2 days.")
    @tool
    async def add_event(
        self,
        context: Context[Timeline],
        description: Annotated[Title, Meta(description="What will happen, in a few words. The id is made from it.")],
        duration: Annotated[str, Meta(description="How long from now, such as 35m, 2 days or 5 hours 30 minutes.")],
    ) -> str:
        """Schedule something that will happen after some story time: an arrival, a deadline, a potion wearing off.
        You are told when it fires. The same description again resets its timer."""
        description, clock = trimmed(description, "description"), await context.store.clock()
        if not (minutes := await asyncio.to_thread(durations.parse, duration, context.language)):
            raise AgentError(f"An event needs a duration above zero. {durations.EXAMPLES}")
        event_id, event = ids.id_from(description), Event(description, minutes=minutes).anchored(clock.now)
        verb = "Rescheduled" if await context.store.events.delete(event_id) else "Scheduled"
        await context.store.events.put(event_id, event)
        return f"{verb} {description} ({event_id}): {event.when(clock)}."

    @tracked("A scheduled event is called off.")
    @tool
    async def remove_event(
        self,
        context: Context[Timeline],
        id: Annotated[Title, Meta(description="The event's id, as listed under Story time.")],  # noqa: A002
    ) -> str:
        """Cancel an event that will no longer happen. One that has fired is gone already."""
        event = await ids.resolve(context.store.events, id, lambda event: event.description, "pending event")
        await context.store.events.delete(event.key)
        return f"Cancelled {event.value.description} ({event.key})."

    @tool
    async def find_event(
        self,
        context: Context[Timeline],
        query: Annotated[Title, Meta(description="The question or its key words, such as: crashed the car.")],
    ) -> str:
        """Find when something happened in the story, or when a scheduled event is due. The best match is first."""
        store = context.store
        start, log = await store.beginning(), await store.records()
        fired = [item.value for item in await store.fired.items()]
        pending = [item.value for item in await store.events.items()]
        found = await asyncio.to_thread(finding.answers, query, start, log, fired, pending, context.language)
        nothing = f"Nothing in the time log or the events matches {query!r}. Try other words."
        return listing(found, context.limits.tool_result_chars) or nothing

    @tool
    async def list_events(self, context: Context[Timeline], offset: Offset = 0) -> str:
        """Read the scheduled events that your context leaves out, the soonest first."""
        lines = await _soonest_first(context.store)
        return page(lines, offset, len(lines), context.limits.tool_result_chars) or "No events."

    @command("event", "event DESCRIPTION DURATION")
    async def event(self, context: Context[Timeline], text: str) -> str:
        if not (parts := await asyncio.to_thread(durations.split_off, text, context.language)):
            raise AgentError(f"Usage: event DESCRIPTION DURATION. The duration comes last. {durations.EXAMPLES}")
        if len(parts[0]) > MAX_TITLE_LENGTH:
            raise AgentError(f"An event's description may have {MAX_TITLE_LENGTH:,} characters.")
        description, duration = parts
        unquoted, more = first_word(description)
        return await self.add_event(context, description if more else unquoted, duration)

    @command("events")
    async def events(self, context: Context[Timeline], text: str) -> str:
        return listing(await _soonest_first(context.store), context.limits.tool_result_chars) or "No events."

    @command("remove-event", "remove-event ID")
    async def cancel(self, context: Context[Timeline], text: str) -> str:
        if not 0 < len(text) <= MAX_TITLE_LENGTH:
            raise AgentError("Usage: remove-event ID. The command `events` lists the ids.")
        return await self.remove_event(context, text)

    @command("date")
    async def date(self, context: Context[Timeline], text: str) -> str:
        if text:
            raise AgentError("Usage: date. It only shows the date; add-offset or an edit of the store changes it.")
        start, clock = await context.store.beginning(), await context.store.clock()
        elapsed = durations.minutes_of(clock.now - start.now)
        return f"{_now(clock)}\nStory start: {start.written()}\nElapsed: {elapsed:f} minutes"

    @command("add-offset", "add-offset DURATION")
    async def add_offset(self, context: Context[Timeline], text: str) -> str:
        if not text:
            raise AgentError(f"Usage: add-offset DURATION. {durations.EXAMPLES}")
        minutes = await asyncio.to_thread(durations.parse, text, context.language)
        return await _pass_time(context, Advance(minutes))


async def _pass_time(context: Context[Timeline], record: Record) -> str:
    clock, fired, warned = await context.store.record(record)
    lines = [_now(clock)]
    for event in fired:
        context.toast(f"Event fired: {event.description}")
        ago = -event.remaining(clock.now)
        lines.append(bullet(f"Fired {f'{durations.spoken(ago)} ago' if ago else 'just now'}: {event.description}"))
    for event in warned:
        left = durations.spoken(event.remaining(clock.now))
        context.toast(f"{event.warned}-minute warning: {event.description} (in {left})")
        lines.append(bullet(f"Due in {left}: {event.description}"))
    return listing(lines, context.limits.tool_result_chars)


async def _soonest_first(store: Timeline) -> list[str]:
    clock = await store.clock()
    events = sorted(await store.events.items(), key=lambda item: item.value.remaining(clock.now))
    return [_line(event, clock) for event in events]


def _now(clock: Clock) -> str:
    return f"It is now {' '.join(clock.written().split())}."


def _line(event: Item[Event], clock: Clock) -> str:
    return bullet(f"{event.value.description} ({event.key}): {event.value.when(clock)}")
