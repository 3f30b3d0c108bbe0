"""How a client's history differs from a branch. These are pure functions over the marks of their messages."""

from collections import Counter
from collections.abc import Iterator, Sequence, Set
from itertools import dropwhile, groupby, product, takewhile
from typing import NamedTuple

from storystate.storage.state.messages import Placed
from storystate.storage.state.turns import EMPTY_REPLY, Trail, before_replies, is_reply

# Where more messages than this differ in a row, the history is taken to be cut there.
WIDEST_GAP = 16
# So many agreeing messages leave no doubt about where a gap begins.
SURE_RUN = 3

# Stands before the first message of both sides.
_BEGINNING = ""
# How many messages a gap has on each side, the likeliest first.
_GAP_SIZES = sorted(product(range(WIDEST_GAP + 1), repeat=2), key=lambda sizes: (sum(sizes), max(sizes)))[1:]


class Overlap(NamedTuple):
    length: int
    # Where the branch has messages that the history now has further on.
    moved: list[int]


class Meeting(NamedTuple):
    """Where a history reaches the end of a branch."""

    # The history's new messages begin here.
    end: int
    # How many of the branch's last messages the history lacks at that place, and whether what it has replaces them.
    lacking: int = 0
    replaces: bool = False
    # If not, the messages before it cannot be compared.
    is_sure: bool = True


class Differences(NamedTuple):
    """Recorded messages are named by their ids, and the history's by their places."""

    dropped: list[str]
    reworded: dict[str, int]
    heard: list[int]
    # The marks of the messages that have turned out to be notes.
    notes: set[str]


class _Gap(NamedTuple):
    recorded: Sequence[int]
    sent: Sequence[int]


class Comparer:
    """Lines a history up with branches. Clients inject notes at a fixed distance from the end, so those move."""

    def __init__(self, history: Sequence[str]) -> None:
        self._history = history
        self._last_place = {mark: place for place, mark in enumerate(history)}

    def ends_with(self, end: int, branch: Sequence[str]) -> Overlap:
        """As `leads_up_to`, but the branch's last message cannot be one that has moved."""
        is_same = end and branch and self._history[end - 1] == branch[-1]
        return self.leads_up_to(end, branch) if is_same else Overlap(0, [])

    def leads_up_to(self, end: int, branch: Sequence[str]) -> Overlap:
        """How far back the branch agrees with the history's first `end` messages."""
        length, moved, skipped = 0, list[int](), list[int]()
        for place in reversed(range(len(branch))):
            if length < end and branch[place] == self._history[end - length - 1]:
                # Only an agreement before them shows that they were not just cut off.
                length, moved, skipped = length + 1, moved + skipped, []
            elif self._last_place.get(branch[place], -1) >= end:
                skipped.append(place)
            else:
                break
        return Overlap(length, moved)


def after_last_reply(marks: Sequence[str]) -> int:
    return next((end for end in range(len(marks), 0, -1) if is_reply(marks[end - 1])), 0)


def places_of_notes(marks: Sequence[str], notes: Set[str]) -> set[int]:
    """A note stands once in a history. One in the user's role is never all that the user says at that point."""
    if not notes or notes.isdisjoint(marks):
        return set()
    last = {mark: place for place, mark in enumerate(marks) if mark in notes}
    found = {place for mark, place in last.items() if is_reply(mark)}
    for place in sorted(set(last.values()) - found):
        others = [other for other in range(max(0, place - 2), min(len(marks), place + 3)) if other not in found]
        at = others.index(place)
        # A history that is shorter than the note's depth has it first.
        beside = others[max(0, at - 1) : at + 2] if place else range(len(marks))
        if any(other != place and not is_reply(marks[other]) for other in beside):
            found.add(place)
    return found


def meet(marks: Sequence[str], trail: Trail, edit: str | None, *, may_repeat: bool) -> Meeting:
    """For a branch that was not found by matching the history: where it ends there, or else what it last answered.

    `edit` is the mark of a message that reads like the branch's last reply. With `may_repeat`, the history may be the
    very one that this reply answered.
    """
    comparer, prompt = Comparer(marks), before_replies(trail.marks)
    replies = trail.marks[len(prompt) :]
    edits = _places_of_edits(marks, replies, edit)
    best = (0, False, False, 0)
    for end in range(1, len(marks) + 1):
        length, moved = comparer.ends_with(end, trail.marks)
        best = max(best, (length, True, end + len(moved) == trail.depth, end))
        if not replies or (end == len(marks) and not may_repeat):
            continue
        if end == len(marks) or end in edits:
            length, moved = comparer.leads_up_to(end, prompt)
        elif not is_reply(marks[end]):
            # The user writes on as if there had been no reply. Users repeat themselves, so one line does not show that.
            length, moved = comparer.ends_with(end, prompt)
            length *= length > 1 or replies == [EMPTY_REPLY]
        else:
            continue
        best = max(best, (length, False, end + len(moved) == trail.depth - len(replies), end))
    length, is_exact, _, end = best
    if length and is_exact:
        return Meeting(end)
    if length and end not in edits:
        return Meeting(end, len(replies), replaces=replies == [EMPTY_REPLY])
    if length or edit in marks:
        return meet_at_replies(marks, end if length else max(edits), replies)
    # Only what follows the last reply is surely new.
    known = (place + 1 for place in range(after_last_reply(marks)) if marks[place] in trail.marks)
    return Meeting(max(known, default=0), is_sure=False)


def meet_at_replies(marks: Sequence[str], start: int, replies: Sequence[str]) -> Meeting:
    """For a history that has the branch's last replies in another form, from `start` on."""
    if start == 0 and marks[0] in replies:
        replies = replies[replies.index(marks[0]) :]
    unchanged = len(list(takewhile(lambda pair: pair[0] == pair[1], zip(marks[start:], replies, strict=False))))
    return Meeting(start + unchanged, len(replies) - unchanged, replaces=True)


def compare(marks: Sequence[str], branch: Sequence[Placed], meeting: Meeting, *, from_start: bool) -> Differences:
    """With `from_start`, neither side is cut, so that a first message can be told to be edited."""
    shared, heard = len(branch) - meeting.lacking, range(meeting.end, len(marks))
    found = Differences([message.id for message in branch[shared:] if meeting.replaces], {}, [*heard], set())
    recorded = [message.mark for message in branch]
    gaps = [*_gaps(recorded[:shared], marks[: meeting.end], from_start)] if meeting.is_sure else []
    if not gaps:
        return found

    unplaced = {*heard, *(place for gap in gaps for place in gap.sent)}
    missing = {place for gap in gaps for place in gap.recorded if not branch[place].ends_turn}
    suspects = {recorded[place] for place in missing} & {marks[place] for place in unplaced}
    were_at, are_at = places_of_notes(recorded, suspects) & missing, places_of_notes(marks, suspects) & unplaced
    found.notes.update({recorded[place] for place in were_at} & {marks[place] for place in are_at})
    were_at = {place for place in were_at if recorded[place] in found.notes}
    are_at = {place for place in are_at if marks[place] in found.notes}
    found.dropped.extend(branch[place].id for place in were_at)
    found.heard[:] = [place for place in heard if place not in are_at]

    for gap in gaps:
        gone = [branch[place] for place in gap.recorded if place not in were_at]
        came = [place for place in gap.sent if place not in are_at]
        if pairs := _paired(gone, came, marks):
            found.reworded.update({message.id: place for message, place in pairs if message.mark != marks[place]})
            found.dropped.extend(message.id for message in gone if message not in dict(pairs))
        elif gone and _are_lost_notes(gone, branch, gap.recorded):
            found.dropped.extend(message.id for message in gone)
    return found


def _places_of_edits(marks: Sequence[str], replies: Sequence[str], edit: str | None) -> set[int]:
    """Where the history may have the branch's last replies in another form."""
    if edit is not None:
        return set(takewhile(lambda place: is_reply(marks[place]), reversed(range(_after_last(edit, marks)))))
    kept_until = _after_last(replies[-1], marks) if replies else len(marks)
    return {place for place in range(max(0, kept_until - len(replies)), len(marks)) if is_reply(marks[place])}


def _after_last(mark: str, marks: Sequence[str]) -> int:
    return next((end for end in range(len(marks), 0, -1) if marks[end - 1] == mark), 0)


def _gaps(recorded: Sequence[str], sent: Sequence[str], from_start: bool) -> Iterator[_Gap]:
    """The stretches in which two lists that end at the same point differ, the latest first."""
    if from_start:
        recorded, sent = [_BEGINNING, *recorded], [_BEGINNING, *sent]
    here, there = len(recorded), len(sent)
    counts: Counter[str] = Counter()
    while here and there:
        if recorded[here - 1] == sent[there - 1]:
            here, there = here - 1, there - 1
            continue
        counts = counts or Counter(recorded)
        best, sizes = 0, (0, 0)
        for gone, came in _GAP_SIZES:
            run = _agreeing(recorded, here - gone, sent, there - came)
            if run > best and (run > 1 or counts[sent[there - came - 1]] == 1):
                best, sizes = run, (gone, came)
                if run == SURE_RUN:
                    break
        if not best:
            return
        ends = here - from_start, there - from_start
        yield _Gap(range(ends[0] - sizes[0], ends[0]), range(ends[1] - sizes[1], ends[1]))
        here, there = here - sizes[0], there - sizes[1]


def _agreeing(recorded: Sequence[str], here: int, sent: Sequence[str], there: int) -> int:
    run = 0
    while run < min(SURE_RUN, here, there) and recorded[here - run - 1] == sent[there - run - 1]:
        run += 1
    return run


def _paired(gone: Sequence[Placed], came: Sequence[int], marks: Sequence[str]) -> list[tuple[Placed, int]]:
    """Each sent message with the recorded one that it is an edit of, if the speakers take the same turns."""
    before = [(role, [*run]) for role, run in groupby(gone, lambda message: is_reply(message.mark))]
    after = [(role, [*run]) for role, run in groupby(came, lambda place: is_reply(marks[place]))]
    if [role for role, _ in before] != [role for role, _ in after]:
        return []
    pairs: list[tuple[Placed, int]] = []
    for (_, messages), (_, places) in zip(before, after, strict=True):
        spare = [message for message in messages if not message.ends_turn]
        if not 0 <= (excess := len(messages) - len(places)) <= len(spare):
            return []
        pairs += zip([message for message in messages if message not in spare[:excess]], places, strict=True)
    return pairs


def _are_lost_notes(gone: Sequence[Placed], branch: Sequence[Placed], places: Sequence[int]) -> bool:
    """A client that makes room takes whole exchanges out. A note only leaves a speaker with one message fewer."""
    if places[0] == 0 or places[-1] + 1 == len(branch):
        return False
    if any(message.ends_turn and message.mark != EMPTY_REPLY for message in gone):
        return False
    before, after = branch[places[0] - 1], branch[places[-1] + 1]
    if after is branch[-1] and not (before.ends_turn or is_reply(before.mark)):
        # They stood between the user's last message and its reply.
        return True
    roles = dropwhile(lambda role: role == is_reply(before.mark), [is_reply(message.mark) for message in gone])
    return all(role == is_reply(after.mark) for role in roles)
