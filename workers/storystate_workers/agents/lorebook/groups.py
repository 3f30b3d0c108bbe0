"""Inclusion groups: of the entries that share one, only one activates."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from random import Random

from storystate_workers.agents.lorebook.entries import Entry, Found
from storystate_workers.agents.lorebook.rules import Situation, score


def losers(
    entries: Sequence[Entry], held: Mapping[str, Entry], found: Found, situation: Situation, chance: Random
) -> dict[Entry, str]:
    """Those of one pass's entries that give way, and why. `held` has the groups that earlier passes settled."""
    groups: defaultdict[str, list[Entry]] = defaultdict(list)
    for entry in entries:
        for name in entry.groups:
            groups[name].append(entry)
    lost: dict[Entry, str] = {}
    for name, members in groups.items():
        if not (members := [entry for entry in members if entry not in lost]):
            continue
        winners = list(filter(situation.is_sticky, members))
        winners = winners or [held.get(name) or _winner(members, found, situation, chance)]
        why = f'Entry {winners[0]} has the place of its group "{name}".'
        lost |= dict.fromkeys(set(members).difference(winners), why)
        # SillyTavern holds a group's member to its cooldown even while it is sticky, and nobody takes its place.
        cooling = f'It is sticky, but also on cooldown, which counts in its group "{name}".'
        lost |= {entry: cooling for entry in winners if situation.is_cooling(entry)}
    return lost


def _winner(members: list[Entry], found: Found, situation: Situation, chance: Random) -> Entry:
    if any(entry.group_scoring for entry in members):
        scores = {entry: score(entry, found, situation) for entry in members}
        best = max(scores.values())
        members = [entry for entry in members if not entry.group_scoring or scores[entry] == best]
    if preferred := [entry for entry in members if entry.group_override]:
        return max(preferred, key=lambda entry: entry.order)
    weights = [entry.group_weight for entry in members]
    return chance.choices(members, weights)[0] if any(weights) else members[0]
