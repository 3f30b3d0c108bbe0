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
        "twenty minutes": 20,
        "twenty two hours": 1320,
        "Forty-five minutes": 45,
        "a hundred and five minutes": 105,
        "an hour and a half": 90,
        "hour and a half": 90,
        "two and a half days": 3600,
        "a half-hour": 30,
        "a quarter of an hour": 15,
        "three quarters of an hour": 45,
        "an hour and a quarter": 75,
        "1½ hours": 90,
        "1 1/2 hours": 90,
        "1h30": 90,
        "1 h 05": 65,
        "2m30": Decimal("2.5"),
        "1:30:00": 90,
        "PT45M": 45,
        "P1DT1.5H": 1530,
        "p2w": 20160,
        "１ｈ": 60,
        "1,500 minutes": 1500,
        "a fortnight": 20160,
        "2 hours from now": 120,
    }.items(),
)
def test_spellings(text, minutes):
    assert durations.parse(text) == minutes


@pytest.mark.parametrize(
    "text",
    [
        *("", "soon", "-5m", "3 months", "1,5h", "5 minutes ago", "1m" * 200, "P1M", "PT", "P1Y2D", "1:30", "hours"),
        *("two three hours", "1h 75", "2 days 3", "an hour and", "1/0 hours", "2-3 hours", "an hour and a"),
    ],
)
def test_a_duration_is_never_half_read(text):
    with pytest.raises(AgentError, match="not a duration"):
        durations.parse(text)


@pytest.mark.parametrize(
    ("language", "text", "minutes"),
    [
        ("de", "zwanzig Minuten", 20),
        ("de", "eine halbe Stunde", 30),
        ("de", "anderthalb Stunden", 90),
        ("de-at", "in 2 Tagen und 1,5 Std.", 2970),
        ("de", "eine Viertelstunde", 15),
        ("de", "an hour and a half", 90),
        ("fr", "une heure et demie", 90),
        ("fr", "trois quarts d’heure", 45),
        ("fr", "half an hour", 30),
        ("es", "hora y media", 90),
        ("es", "treinta y cinco minutos", 35),
        ("it", "un'ora e mezza", 90),
        ("pt-br", "meia hora", 30),
        ("ru", "двадцать одну минуту", 21),
        ("ru", "через час", 60),
        ("ru", "полчаса", 30),
        ("ru", "два с половиной часа", 150),
        ("pl", "dwie godziny", 120),
        ("sv", "tjugo minuter", 20),
        ("ja", "1時間半", 90),
        ("ja", "三十分後", 30),
        ("zh", "一个半小时", 90),
        ("zh-tw", "兩個小時", 120),
        ("ko", "두 시간 30분", 150),
        ("tlh", "twenty minutes", 20),
    ],
)
def test_spellings_in_the_storys_language(language, text, minutes):
    assert durations.parse(text, language) == minutes


@pytest.mark.parametrize("text", ["1.500 Minuten", "1 Monat 2 Tage", "Tag", "vor 2 Stunden"])
def test_what_is_unclear_in_the_storys_language_is_refused(text):
    with pytest.raises(AgentError, match="not a duration"):
        durations.parse(text, "de")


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
        "Dawn in twenty two hours": ("Dawn", "twenty two hours"),
        "Tea in a quarter of an hour": ("Tea", "a quarter of an hour"),
        "Tea a third of an hour": None,
        "Room 101 an hour": ("Room 101", "an hour"),
        "Ferry PT45M": ("Ferry", "PT45M"),
        "Siege two thousand five hundred hours": None,
        "Rent 1 month 2 days": None,
        "Comet in 2 years, and 3 weeks": None,
        "Eclipse a hundred and ten minutes": ("Eclipse", "a hundred and ten minutes"),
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
