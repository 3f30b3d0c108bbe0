"""Whether one entry activates, before groups, chance and the budget have their say."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from storystate_workers.agents.lorebook.entries import Entry, Found, Key, Logic, Options
from storystate_workers.agents.lorebook.timers import Timers


@dataclass(frozen=True)
class Situation:
    options: Options
    messages: int = 0
    # How many of the messages are the character's.
    replies: int = 0
    # The one that the chat began with.
    greeting: int = 0
    timers: Timers = field(default_factory=dict)

    def is_sticky(self, entry: Entry) -> bool:
        timer = self.timers.get(entry.id)
        return timer is not None and (timer.sticky_until > 0 or entry.after_match == "keep")

    def is_cooling(self, entry: Entry) -> bool:
        timer = self.timers.get(entry.id)
        return timer is not None and timer.cooldown_until > 0

    def scan_depth(self, entry: Entry) -> int:
        return self.options.scan_depth if entry.scan_depth is None else entry.scan_depth

    def present(self, entry: Entry, keys: Iterable[Key], found: Found) -> list[Key]:
        depth = self.scan_depth(entry)
        return [key for key in keys if found.get(key, depth + 1) <= depth]


class Verdict(NamedTuple):
    activates: bool
    why: str


def judge(entry: Entry, found: Found, situation: Situation, level: int | None) -> Verdict:
    """`level` is None in the first pass, and after it the level of recursion that has been reached."""
    if why := entry.off or _barred(entry, situation):
        return Verdict(False, why)
    if situation.is_sticky(entry):
        until = situation.timers[entry.id].sticky_until
        return Verdict(True, f"It is sticky until message {until}." if until else "It has matched before, and is kept.")
    if situation.is_cooling(entry):
        return Verdict(False, f"It is on cooldown until message {situation.timers[entry.id].cooldown_until}.")
    if entry.recursion_level > (level or 0):
        return Verdict(False, "It waits for a recursion that did not come.")
    if level is not None and entry.exclude_recursion and situation.options.recursive:
        return Verdict(False, "The messages did not activate it, and other entries may not.")
    if entry.forced:
        return Verdict(True, "It has @@activate.")
    if entry.constant:
        return Verdict(True, "It is constant.")
    return _by_keys(entry, found, situation)


def score(entry: Entry, found: Found, situation: Situation) -> int:
    """For group scoring: a point for each key that speaks for the entry."""
    primary, secondary = (len(situation.present(entry, keys, found)) for keys in (entry.keys, entry.secondary_keys))
    counts = entry.logic == Logic.AND_ANY or (entry.logic == Logic.AND_ALL and secondary == len(entry.secondary_keys))
    return primary + (secondary if counts and entry.keys else 0)


def _barred(entry: Entry, situation: Situation) -> str:
    if situation.messages < entry.delay:
        return f"It is delayed until message {entry.delay}."
    if entry.forced:
        return ""
    if entry.greeting not in (None, situation.greeting):
        return f"It is for greeting {entry.greeting}, and the chat began with greeting {situation.greeting}."
    if situation.is_sticky(entry):
        return ""
    if entry.after_match == "never" and entry.id in situation.timers:
        return "It has matched before, and has @@dont_activate_after_match."
    if situation.replies < entry.only_after:
        return f"It waits until the character has written {entry.only_after} messages."
    if entry.only_every and situation.replies % entry.only_every:
        return f"The character has written {situation.replies} messages, which is no multiple of {entry.only_every}."
    return ""


def _by_keys(entry: Entry, found: Found, situation: Situation) -> Verdict:
    if not entry.keys:
        return Verdict(False, "It has no keys, and is not constant.")
    if not (present := situation.present(entry, entry.keys, found)):
        depth = situation.scan_depth(entry)
        return Verdict(False, f"None of its keys is in the last {'message' if depth == 1 else f'{depth} messages'}.")
    key = present[0]
    matched = f"Its key {key} is in {'the messages' if found[key] else 'the text of another entry'}"
    if entry.secondary_keys:
        secondary = situation.present(entry, entry.secondary_keys, found)
        if entry.logic == Logic.AND_ANY and not secondary:
            return Verdict(False, f"{matched}, but none of its secondary keys is.")
        if entry.logic == Logic.AND_ALL and len(secondary) < len(entry.secondary_keys):
            return Verdict(False, f"{matched}, but not all of its secondary keys are.")
        if entry.logic == Logic.NOT_ANY and secondary:
            return Verdict(False, f"{matched}, but its secondary key {secondary[0]} rules it out.")
        if entry.logic == Logic.NOT_ALL and len(secondary) == len(entry.secondary_keys):
            return Verdict(False, f"{matched}, but all of its secondary keys together rule it out.")
    if entry.additional_keys and not situation.present(entry, entry.additional_keys, found):
        return Verdict(False, f"{matched}, but none of its @@additional_keys is.")
    if entry.excluded_keys and (excluded := situation.present(entry, entry.excluded_keys, found)):
        return Verdict(False, f"{matched}, but {excluded[0]} of its @@exclude_keys rules it out.")
    return Verdict(True, f"{matched}.")
