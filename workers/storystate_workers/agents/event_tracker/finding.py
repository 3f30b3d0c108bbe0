"""Answering "when?" from the log and the events, by the words that they share with the question."""

from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from datetime import datetime, timedelta
from itertools import accumulate, pairwise
from typing import NamedTuple

from storystate_workers.agents.event_tracker import dates, durations
from storystate_workers.agents.event_tracker.events import Event, FiredEvent
from storystate_workers.agents.event_tracker.ledger import Clock, Label, Record, replay
from storystate_workers.lookup.folding import fold
from storystate_workers.lookup.stemming import DEFAULT_LANGUAGE
from storystate_workers.lookup.terms import has_phrase, stems, terms

MOST_ANSWERS = 5

# The stems that make a question one about time, and say nothing of its subject.
_ASKING_WHEN = frozenset(stems(["long", "ago", "time", "happen", "until", "since"]))


class Moment(NamedTuple):
    text: str
    # How the clock read, or will read.
    clock: Clock
    is_pending: bool = False


def _moments(
    log: Sequence[Record], clocks: Sequence[Clock], fired: Sequence[FiredEvent], pending: Sequence[Event]
) -> Iterator[Moment]:
    """`clocks` is the log's replay."""
    clock = clocks[-1]
    for record, after in zip(log, clocks[1:], strict=True):
        if text := ": ".join(filter(None, (record.label if isinstance(record, Label) else "", record.note))):
            yield Moment(text, after)
    # An event keeps no label, and in a story that has had one the underlying date may mean nothing.
    label = next((each.label for each in clocks if each.label), None)
    is_dated = _passed_outside_manual_mode(clocks)
    for past in fired:
        at = dates.from_stored(past.at)
        yield Moment(past.description, Clock(at, None if is_dated(at) else label))
    for event in pending:
        yield Moment(event.description, Clock(event.due(clock.now), clock.label), is_pending=True)


def _passed_outside_manual_mode(clocks: Sequence[Clock]) -> Callable[[datetime], bool]:
    steps = sorted((before.now, after.now) for before, after in pairwise(clocks) if not after.is_manual)
    starts, reached = [start for start, _ in steps], list(accumulate((end for _, end in steps), max))
    return lambda instant: (begun := bisect_right(starts, instant)) > 0 and instant <= reached[begun - 1]


def answers(
    question: str,
    start: Clock,
    log: Sequence[Record],
    fired: Sequence[FiredEvent],
    pending: Sequence[Event],
    language: str = DEFAULT_LANGUAGE,
) -> list[str]:
    """Those that share the most words. Among equals, what is still to come, and then what is nearest."""
    clocks, wanted = replay(start, log), _stems(question, language) - _ASKING_WHEN
    clock, known = clocks[-1], list(_moments(log, clocks, fired, pending))
    scored = [(score, moment) for moment in known if (score := len(wanted & _stems(moment.text, language)))]
    if not scored and (phrase := fold(question).strip()):
        # One Korean syllable, an emoji, or a name such as Will is no term.
        scored = [(1, moment) for moment in known if has_phrase(fold(moment.text), phrase)]
    scored.sort(key=lambda pair: (-pair[0], not pair[1].is_pending, abs(pair[1].clock.now - clock.now)))
    return [_answer(moment, clock) for _, moment in scored[:MOST_ANSWERS]]


def _answer(moment: Moment, clock: Clock) -> str:
    span, is_manual = moment.clock.now - clock.now, clock.is_manual or moment.clock.is_manual
    amount = durations.roughly(span) if is_manual and not moment.is_pending else durations.spoken(span)
    if moment.is_pending:
        distance = f"in {amount}" if span > timedelta(0) else "due now"
    elif span > timedelta(0):
        distance = f"{amount} from now, before the clock was turned back"
    else:
        distance = f"{amount} ago" if span else "just now"
    when = distance if is_manual else f"{dates.written(moment.clock.now)} ({distance})"
    return f'"{" ".join(moment.text.split())}" — {when}'


def _stems(text: str, language: str) -> set[str]:
    return set(stems(terms(fold(text), language), language))
