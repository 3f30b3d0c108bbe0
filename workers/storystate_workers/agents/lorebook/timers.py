"""Sticky entries and cooldowns. Time is the number of messages in the chat."""

from collections.abc import Iterable, Mapping

from msgspec import Struct, structs

from storystate_workers.agents.lorebook.entries import Entry


class Timer(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True, rename="camel"):
    digest: str
    # When the entry activated.
    since: int
    # Each effect is over once the chat has so many messages. 0 is none.
    sticky_until: int = 0
    cooldown_until: int = 0


Timers = dict[str, Timer]


def advanced(timers: Timers, entries: Mapping[str, Entry], now: int) -> Timers:
    """The timers that still hold, with the effects that are over taken out."""
    running = {}
    for name, timer in timers.items():
        entry = entries.get(name)
        if entry is None or entry.digest != timer.digest or now <= timer.since:
            continue
        if 0 < timer.sticky_until <= now:
            timer = structs.replace(timer, sticky_until=0, cooldown_until=now + entry.cooldown)
        if timer.cooldown_until <= now:
            timer = structs.replace(timer, cooldown_until=0)
        if timer.sticky_until or timer.cooldown_until or entry.after_match:
            running[name] = timer
    return running


def started(timers: Timers, active: Iterable[Entry], now: int) -> Timers:
    """An effect that is running is not prolonged."""
    timers = dict(timers)
    for entry in active:
        if entry.is_timed:
            timer = timers.get(entry.id) or Timer(entry.digest, now)
            timers[entry.id] = structs.replace(
                timer,
                sticky_until=timer.sticky_until or (entry.sticky and now + entry.sticky),
                cooldown_until=timer.cooldown_until or (entry.cooldown and now + entry.cooldown),
            )
    return timers
