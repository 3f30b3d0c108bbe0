from datetime import datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from storystate_workers.agents.event_tracker import dates
from storystate_workers.engine.failures import AgentError


@pytest.mark.parametrize(
    ("text", "meant"),
    {
        "1905-12-03": "1905-12-03T09:00",
        "1905-12-03 23:30": "1905-12-03T23:30",
        "1905-12-03T23:30:15Z": "1905-12-03T23:30:15",
        "1905-12-03T23:30+09:00": "1905-12-03T23:30",
        "December 3, 1905": "1905-12-03T09:00",
        "Sun, Dec. 3rd 1905 at 12 a.m.": "1905-12-03T00:00",
        "the 3rd of December, 1905, noon": "1905-12-03T12:00",
        "9:30 PM on 3 december 1905": "1905-12-03T21:30",
        "25/12/1905": "1905-12-25T09:00",
        "12/25/1905 7pm": "1905-12-25T19:00",
        "04.04.1905": "1905-04-04T09:00",
        "１９０５年１２月３日": "1905-12-03T09:00",
        "1905-12-03 (Sunday) 7:30 PM EST": "1905-12-03T19:30",
        "December 3, 1905, at around 7 PM": "1905-12-03T19:00",
        "2nd of June, Year 812": "0812-06-02T09:00",
        "June 2, in the year 1410, noon": "1410-06-02T12:00",
        "3. Mai 1888": "1888-05-03T09:00",
        "3 mai 1888": "1888-05-03T09:00",
        "3 de mayo de 1888": "1888-05-03T09:00",
        "3 мая 1888": "1888-05-03T09:00",
        "3. April 1888": "1888-04-03T09:00",
        "3. Okt. 1888": "1888-10-03T09:00",
        "Donnerstag, den 3. Mai 1888 um 14.30 Uhr": "1888-05-03T14:30",
        "am 3. März 1888, 7 Uhr": "1888-03-03T07:00",
        "le 1er août 1888 à 14h30": "1888-08-01T14:30",
        "martes, 1º de mayo de 1888, 7:30 p. m.": "1888-05-01T19:30",
        "3-го мая 1888 года в 14:30": "1888-05-03T14:30",
        "3 мая 1888 г.": "1888-05-03T09:00",
        "il 3 maggio 1888 alle 14:30": "1888-05-03T14:30",
        "3 de março de 1888 às 14h30": "1888-03-03T14:30",
        "3 maja 1888 r.": "1888-05-03T09:00",
        "1888. május 3.": "1888-05-03T09:00",
        "3 Μαΐου 1888": "1888-05-03T09:00",
        "3 Mayıs 1888": "1888-05-03T09:00",
        "1888년 5월 3일": "1888-05-03T09:00",
        "1888년 5월 3일 오후 2시 30분": "1888-05-03T14:30",
        "March 15, 44": "0044-03-15T09:00",
        "0001-01-01 00:00": "0001-01-01T00:00",
        "December 31, 9999, 11:59 PM": "9999-12-31T23:59",
    }.items(),
)
def test_dates_as_people_write_them(text, meant):
    assert dates.stored(dates.read(text)) == meant


@pytest.mark.parametrize(
    "text",
    [
        "14th of Harvest Moon, Year 1247",
        "March 25, 3019 of the Third Age",
        "Morning of Frostfall 3",
        "Stardate 41153.7",
        "Day 3",
        "Day 3, morning",
        "Day Three, at dusk",
        "Year 2, Day 14, 9:30 PM",
        "March 15, 44 BC",
        "霜月の十四日",
        "3 Mirtul 1492",
        "3 Nisan 5784",
        "3 Set 1200",
        "Mars 3, 7:30",
        "3rd of Mars, Year 88",
        "25. März 3019 des Dritten Zeitalters",
        "15. März 44 v. Chr.",
    ],
)
def test_an_invented_calendar_is_never_half_parsed(text):
    assert dates.read(text) is None


@pytest.mark.parametrize(
    ("text", "reason"),
    {
        "03/04/1905": "could be March 4 or April 3",
        "3.4.1905 10:00": "could be March 4 or April 3",
        "12/25/05": "incomplete or ambiguous",
        "December 4": "incomplete",
        "December 4, 9 PM": "incomplete",
        "December 1905": "incomplete",
        "the next morning": "incomplete",
        "three days later": "incomplete",
        "9:30 PM": "incomplete",
        "evening of December 3, 1905": "time by the clock",
        "December 3, 1905 at sunset": "time by the clock",
        "1905-12-03, shortly before 7 o'clock": "time by the clock",
        "1905年12月3日 7時30分": "time by the clock",
        "12月3日": "incomplete",
        "1905-12-03 at 7": "time by the clock",
        "2 hours": "incomplete",
        "3. Mai 1888, abends": "time by the clock",
        "30 février 1888": "not in the calendar",
        "February 29, 1900": "not in the calendar",
        "1905-12-03 25:00": "not in the calendar",
        "10000-01-01": "1 to 9999",
        "0000-01-01": "1 to 9999",
        "9" * 50 + "-01-01": "1 to 9999",
    }.items(),
)
def test_an_unclear_or_impossible_date_is_refused_with_the_reason(text, reason):
    with pytest.raises(AgentError, match=reason):
        dates.read(text)


@pytest.mark.parametrize(
    ("language", "text", "meant"),
    [
        ("de", "3.4.1888", "1888-04-03T09:00"),
        ("de", "3. 4. 1888 um 14 Uhr", "1888-04-03T14:00"),
        ("en-gb", "03/04/1888", "1888-04-03T09:00"),
        ("en-us", "03/04/1888", "1888-03-04T09:00"),
        ("de", "April 3, 1888", "1888-04-03T09:00"),
        ("de", "3. Mai im Jahr 812", "0812-05-03T09:00"),
        ("tr", "3 Nisan 1888", "1888-04-03T09:00"),
        ("hr", "3. listopada 1888.", "1888-10-03T09:00"),
        ("pl", "3 listopada 1888", "1888-11-03T09:00"),
        ("ja", "1888年5月3日 午後2時30分", "1888-05-03T14:30"),
        ("zh", "1888年5月3日 下午2点", "1888-05-03T14:00"),
        ("ar", "٣ مايو ١٨٨٨", "1888-05-03T09:00"),
        ("tlh", "3 mai 1888", "1888-05-03T09:00"),
    ],
)
def test_dates_in_the_storys_language(language, text, meant):
    assert dates.stored(dates.read(text, language)) == meant


def test_labels_and_refusals_in_the_storys_language():
    assert [dates.read(text, "de") for text in ("Tag 3, morgens", "3. Frostmond 812")] == [None, None]
    for text in ("morgen", "am nächsten Abend", "Mai 1888", "3. Mai"):
        with pytest.raises(AgentError, match="incomplete"):
            dates.read(text, "de")


def test_the_weekday_is_that_of_the_storys_year():
    assert dates.written(datetime.fromisoformat("1905-12-03T09:30")) == "Sunday, December 3, 1905, 9:30 AM"
    assert dates.written(datetime.fromisoformat("0001-01-01T12:00")) == "Monday, January 1, 1, 12:00 PM"


@given(st.datetimes())
def test_a_date_reads_back_as_it_was_shown_or_stored(moment):
    assert dates.read(dates.written(moment)) == moment.replace(second=0, microsecond=0)
    assert dates.from_stored(dates.stored(moment)) == moment
