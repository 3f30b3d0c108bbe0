"""Answering "when?" from the log and the events, by the words that they share with the question."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from datetime import timedelta
from itertools import pairwise
from typing import NamedTuple

from tantivy import Filter, TextAnalyzer, TextAnalyzerBuilder, Tokenizer

from storystate_workers.agents.event_tracker import dates, durations
from storystate_workers.agents.event_tracker.events import Event, FiredEvent
from storystate_workers.agents.event_tracker.ledger import Clock, Label, Record, replay

MOST_ANSWERS = 5

_QUESTION_WORDS = (
    "when what how long ago did do does we i you he she they me us my our your his her their "
    "was were has had have time happen happened until since"
)
# Chinese and Japanese have no spaces, so their characters are matched in pairs.
_UNSPACED = re.compile(r"[\u3040-\u30ff\u3400-\u9fff]+")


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
    for past in fired:
        at = dates.from_stored(past.at)
        is_dated = not label or any(not b.is_manual and a.now <= at <= b.now for a, b in pairwise(clocks))
        yield Moment(past.description, Clock(at, None if is_dated else label))
    for event in pending:
        yield Moment(event.description, Clock(event.due(clock.now), clock.label), is_pending=True)


def answers(
    question: str, start: Clock, log: Sequence[Record], fired: Sequence[FiredEvent], pending: Sequence[Event]
) -> list[str]:
    """Those that share the most words. Among equals, what is still to come, and then what is nearest."""
    clocks, analyzer = replay(start, log), _analyzer()
    clock, known, wanted = clocks[-1], _moments(log, clocks, fired, pending), _words(question, analyzer)
    scored = [(score, moment) for moment in known if (score := len(wanted & _words(moment.text, analyzer)))]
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


def _words(text: str, analyzer: TextAnalyzer) -> set[str]:
    text = unicodedata.normalize("NFKC", text)
    runs = _UNSPACED.findall(text)
    pairs = {run[index : index + 2] for run in runs for index in range(max(1, len(run) - 1))}
    return pairs.union(analyzer.analyze(_UNSPACED.sub(" ", text)))


def _analyzer() -> TextAnalyzer:
    builder = TextAnalyzerBuilder(Tokenizer.simple()).filter(Filter.lowercase()).filter(Filter.ascii_fold())
    builder = builder.filter(Filter.stopword("english")).filter(Filter.custom_stopword([*_QUESTION_WORDS.split(), "s"]))
    return builder.filter(Filter.stemmer("english")).build()
