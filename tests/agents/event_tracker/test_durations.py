from datetime import timedelta
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from storystate_workers.agents.event_tracker import durations
from storystate_workers.engine.failures import AgentError


@pytest.mark.parametrize(
    ("text", "minutes"),
    {
        "35m": 35,
        "1h": 60,
        "90m": 90,
        "5 hours 30 minutes": 330,
        "1 hour 35 minutes": 95,
        "1h30m": 90,
        "1.5 HRS": 90,
        "2 days, 1 hour and 5 mins": 2945,
        "1 week": 10_080,
        "30s": Decimal("0.5"),
        "an hour": 60,
        "half an hour": 30,
        "Two days and ten minutes": 2890,
        " 45 ": 45,
        "In 2 days": 2880,
    }.items(),
)
def test_spellings(text, minutes):
    assert durations.parse(text) == minutes


@pytest.mark.parametrize(
    "text", ["", "soon", "-5m", "3 months", "1h 30", "1,5h", "twenty two hours", "5 minutes ago", "1m" * 200]
)
def test_a_duration_is_never_half_read(text):
    with pytest.raises(AgentError, match="not a duration"):
        durations.parse(text)


def test_a_duration_longer_than_the_calendar_is_refused():
    with pytest.raises(AgentError, match="9999"):
        durations.parse("9" * 60 + "w")


@pytest.mark.parametrize(
    ("line", "parts"),
    {
        "hail over the pass 1 hour 35 minutes": ("hail over the pass", "1 hour 35 minutes"),
        "Room 101 35m": ("Room 101", "35m"),
        "the 5m wall falls in 2 days": ("the 5m wall falls", "2 days"),
        "Room 101": None,
        "35m": None,
        "Dawn in twenty two hours": None,
        "Tea in a quarter of an hour": None,
        "Rent 1 month 2 days": None,
        "Comet in 2 years, and 3 weeks": None,
        "Eclipse a hundred and ten minutes": None,
        "New year 2 days": ("New year", "2 days"),
        "Turning forty in 2 days": ("Turning forty", "2 days"),
    }.items(),
)
def test_the_duration_is_the_end_of_the_line(line, parts):
    assert durations.split_off(line) == parts


@given(st.timedeltas(timedelta(0), timedelta(days=3_650_000)))
def test_minutes_lose_nothing_of_a_span(span):
    assert durations.span_of(durations.minutes_of(span)) == span


@given(st.integers(0, 10**7))
def test_a_spoken_duration_reads_back(minutes):
    assert durations.parse(durations.spoken(timedelta(minutes=minutes)).replace(",", "")) == minutes
