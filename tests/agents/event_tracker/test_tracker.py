from datetime import UTC, datetime
from decimal import Decimal

import pytest

from tests.harness.clients import Operator, ok, problem, tool_call
from tests.harness.processes import Deployment

TRACKER = "studio.event-tracker"
STORE = f"/stores/{TRACKER}"
HARVEST = "14th of Harvest Moon, Year 1247"


def story(author, start="1905-12-03T09:00"):
    return author.chat(TRACKER, files={f"{TRACKER}.agent.json": {"start": start}})


@pytest.fixture
def chat(author):
    return story(author)


def view(chat):
    return chat.read(TRACKER)["view"]


def countdowns(chat):
    return {name: event["remaining_minutes"] for name, event in view(chat)["events"].items()}


def toasts(chat, tool, **arguments):
    return [toast["text"] for toast in chat.calls(tool_call(tool, **arguments))["toasts"]]


def patch(chat, **changes):
    operations = [
        {"op": "replace", "path": "/" + path.replace("_", "/"), "value": value} for path, value in changes.items()
    ]
    return ok(chat.patch(STORE, operations))


def test_the_clock_pins_itself_to_the_present_at_first_use(author):
    chat = author.chat(TRACKER)
    assert (chat.store(TRACKER)["start"], view(chat)["pinned"]) == (None, False)
    before = datetime.now(UTC).replace(second=0, microsecond=0)
    chat.preload()
    assert before <= datetime.fromisoformat(chat.store(TRACKER)["start"] + "Z") <= datetime.now(UTC)


def test_advances_are_logged_exactly_and_the_log_stays_out_of_the_prompt(chat):
    for minutes in (0.1, 0.2, "0.7"):
        told = chat.call("advance_time", minutes=minutes, note="a long look")
    assert told == "It is now Sunday, December 3, 1905, 9:01 AM."
    assert chat.store(TRACKER)["log"][0] == {"kind": "advance", "minutes": Decimal("0.1"), "note": "a long look"}
    chat.call("add_event", description="Ferry", duration="1h")
    assert chat.preload()["context"] == (
        "## Story time\nIt is now Sunday, December 3, 1905, 9:01 AM.\n"
        "- Ferry (ferry): Sunday, December 3, 1905, 10:01 AM (in 1 hour)"
    )


def test_four_hours_need_confirming(chat):
    assert "confirm: true" in chat.refusal("advance_time", minutes=240)
    assert chat.store(TRACKER)["log"] == []
    chat.call("advance_time", minutes=239.5)
    assert "4:59 PM" in chat.call("advance_time", minutes=240, confirm=True)
    assert "confirm: true" in chat.refusal("advance_time", minutes=240)


@pytest.mark.parametrize("minutes", [-1, "NaN", "lots", 1e30])
def test_impossible_minutes_are_refused(chat, minutes):
    assert "`minutes`" in chat.refusal("advance_time", minutes=minutes, confirm=True)


def test_time_ends_with_the_year_9999(author):
    chat = story(author, "9999-12-31T23:00")
    assert "9999" in chat.refusal("advance_time", minutes=60)
    assert "9999" in chat.refusal("add_event", description="Doom", duration="2h")
    assert "January 1, 1, 9:00 AM" in chat.call("set_date", date="0001-01-01")


@pytest.mark.parametrize("zone", ["Pacific/Kiritimati", "America/Los_Angeles"])
def test_the_servers_zone_and_locale_do_not_matter(tmp_path, zone):
    with Deployment(tmp_path, TZ=zone, LC_ALL="de_DE.UTF-8") as deployment:
        chat = story(Operator(deployment.url).tenant(), "1905-12-03T23:30")
        assert chat.call("advance_time", minutes=45) == "It is now Monday, December 4, 1905, 12:15 AM."
        chat.call("set_date", date="2024-03-10 1:30")
        assert "2:15 AM" in chat.call("advance_time", minutes=45)


def test_each_toast_comes_once(chat):
    chat.command("event Night train 35m")
    assert [toasts(chat, "advance_time", minutes=minutes) for minutes in (24, 1, 1, 4, 1, 4, 1)] == [
        [],
        ["10-minute warning: Night train (in 10 minutes)"],
        [],
        ["5-minute warning: Night train (in 5 minutes)"],
        [],
        ["Event fired: Night train"],
        [],
    ]


def test_no_warning_is_given_for_a_mark_that_is_out_of_date(chat):
    chat.command("event Kettle 8m\nevent Bread 30m")
    assert toasts(chat, "advance_time", minutes=1) == []
    assert toasts(chat, "advance_time", minutes=26) == ["Event fired: Kettle", "5-minute warning: Bread (in 3 minutes)"]


def test_events_fire_inside_a_skip_and_do_not_unfire(chat):
    chat.command("event Duel 2 days\nevent Tide 3h\nevent Post 1h")
    assert chat.call("set_date", date="December 4, 1905", note="slept") == (
        "It is now Monday, December 4, 1905, 9:00 AM.\n- Fired 23 hours ago: Post\n- Fired 21 hours ago: Tide"
    )
    assert chat.store(TRACKER)["log"] == [{"kind": "keyframe", "date": "1905-12-04T09:00", "note": "slept"}]
    assert countdowns(chat) == {"duel": 1440}
    chat.call("set_date", date="1905-12-03")
    assert countdowns(chat) == {"duel": 2880}
    assert toasts(chat, "advance_time", minutes=200) == []


def test_a_refused_date_tells_the_model_what_day_it_is(chat):
    assert "March 4 or April 3" in chat.refusal("set_date", date="03/04/1905")
    assert "It is now Sunday, December 3, 1905" in chat.refusal("set_date", date="tomorrow")
    assert chat.store(TRACKER)["log"] == []


def test_an_invented_calendar_is_a_label_under_which_countdowns_run(chat):
    chat.command("event Feast 4h")
    chat.call("set_date", date=HARVEST)
    assert chat.store(TRACKER)["log"] == [{"kind": "label", "label": HARVEST, "note": ""}]
    chat.call("advance_time", minutes=190)
    assert chat.preload()["context"] == (
        f"## Story time\nIt is now {HARVEST} (3 hours 10 minutes later).\n- Feast (feast): in 50 minutes"
    )
    assert chat.call("find_event", query="harvest moon") == f'"{HARVEST}" — about 3 hours ago'
    assert chat.call("find_event", query="feast") == '"Feast" — in 50 minutes'
    chat.call("advance_time", minutes=110)
    assert chat.call("find_event", query="feast") == '"Feast" — about 1 hour ago'
    assert "Monday" in chat.call("set_date", date="1905-12-04")
    assert view(chat)["manual"] is False


def test_find_event_looks_back_and_ahead(chat):
    chat.command("event The regatta 1 day\nevent Lamp oil runs out 1h")
    chat.call("advance_time", minutes=10, note="painted the boat")
    chat.call("advance_time", minutes=20, note="wrecked the boat on Gull Rock")
    chat.call("advance_time", minutes=120, note="赤い竜と戦った")
    assert chat.call("find_event", query="When did we wreck the boat?").splitlines() == [
        '"wrecked the boat on Gull Rock" — Sunday, December 3, 1905, 9:30 AM (2 hours ago)',
        '"painted the boat" — Sunday, December 3, 1905, 9:10 AM (2 hours 20 minutes ago)',
    ]
    assert chat.call("find_event", query="When is the regatta?") == (
        '"The regatta" — Monday, December 4, 1905, 9:00 AM (in 21 hours 30 minutes)'
    )
    assert "10:00 AM (1 hour 30 minutes ago)" in chat.call("find_event", query="lamp oil")
    assert "(just now)" in chat.call("find_event", query="赤い竜はいつ？")
    assert "Nothing" in chat.call("find_event", query="When did the wedding happen?")


def test_find_event_knows_irregular_verbs_and_other_scripts(chat):
    chat.call("advance_time", minutes=5, note="sold the cart")
    chat.call("advance_time", minutes=5, note="bought a cart")
    chat.call("advance_time", minutes=5, note="용과 싸웠다")
    assert chat.call("find_event", query="When did we sell the cart?").startswith('"sold the cart"')
    assert "(just now)" in chat.call("find_event", query="언제 싸웠지?")


def test_a_fired_event_has_a_date_only_if_it_fired_outside_manual_mode(chat):
    chat.command("event Bell 10m\nevent Horn 90m\nadd-offset 1h")
    chat.call("set_date", date=HARVEST)
    chat.call("advance_time", minutes=60)
    chat.call("set_date", date="1905-12-03 12:30")
    assert chat.call("find_event", query="bell horn").splitlines() == [
        '"Horn" — about 2 hours ago',
        '"Bell" — Sunday, December 3, 1905, 9:10 AM (3 hours 20 minutes ago)',
    ]


def test_commands(chat):
    chat.command("event Mara's boat docks 1 hour 35 minutes\nevent 赤い竜 2h\nevent Pizza delivery 5m")
    assert "Rescheduled" in chat.command("event pizza delivery! 3h")
    assert list(chat.store(TRACKER)["events"]) == ["mara_s_boat_docks", "赤い竜", "pizza_delivery"]
    assert chat.script("add-offset 1 hour 50 minutes")["toasts"][0]["text"] == "Event fired: Mara's boat docks"
    chat.command("remove-event 赤い竜")
    assert chat.command("events").startswith("- pizza delivery! (pizza_delivery): Sunday, December 3, 1905, 12:00 PM")
    chat.command("add-offset 5h")
    assert chat.command("date") == (
        "It is now Sunday, December 3, 1905, 3:50 PM.\n"
        "Story start: Sunday, December 3, 1905, 9:00 AM\nElapsed: 410 minutes"
    )


@pytest.mark.parametrize("line", ["event Pizza", "event 35m", "event Now 0m", "add-offset", "remove-event", "date 1"])
def test_a_malformed_command_is_kept_for_correction(chat, line):
    assert chat.script(line)["remaining"] == line


def test_an_event_is_removed_by_its_description_or_the_ids_are_listed(chat):
    chat.command("event Guard change 1h\nevent Dawn 2h")
    chat.call("remove_event", id="GUARD Change")
    assert "Use one of: dawn." in chat.refusal("remove_event", id="dusk")


def test_an_edit_ripples_until_a_keyframe(chat):
    chat.command("event Ferry 2 days\nadd-offset 30m\nadd-offset 30m")
    edited = patch(chat, log_0_minutes=90)["view"]
    assert [record["at"] for record in edited["log"]] == ["1905-12-03T10:30", "1905-12-03T11:00"]
    assert edited["events"]["ferry"]["remaining_minutes"] == 2760
    assert "11:05 AM" in chat.call("advance_time", minutes=5)
    chat.call("set_date", date="1905-12-04")
    fenced = ok(chat.patch(STORE, [{"op": "remove", "path": "/log/0"}]))["view"]
    assert [record["at"] for record in fenced["log"]] == ["1905-12-03T09:30", "1905-12-03T09:35", "1905-12-04T09:00"]
    assert countdowns(chat) == {"ferry": 1440}


def test_an_event_that_an_edit_overtakes_fires_when_time_next_moves(chat):
    chat.command("event Ferry 1h\nadd-offset 30m")
    patch(chat, log_0_minutes=90)
    assert "Ferry (ferry): due now" in chat.preload()["context"]
    assert toasts(chat, "advance_time", minutes=1) == ["Event fired: Ferry"]


def test_a_new_start_replays_the_log_or_clears_it_and_events_keep_their_countdowns(chat):
    chat.command("event Ferry 2h\nevent Bell 10m\nadd-offset 30m")
    assert patch(chat, start="1066-10-14")["view"]["date"] == "Sunday, October 14, 1066, 9:30 AM"
    assert countdowns(chat) == {"ferry": 90}
    assert "1066, 9:10 AM (20 minutes ago)" in chat.call("find_event", query="bell")
    cleared = patch(chat, start="2200-01-01T18:00", log=[])
    assert (cleared["view"]["now"], cleared["store"]["fired"]) == ("2200-01-01T18:00", [])
    assert countdowns(chat) == {"ferry": 90}


@pytest.mark.parametrize(("begin", "start"), [("start", "1905-12-03T09:00"), ("now", "1905-12-03T09:30")])
def test_a_default_has_an_empty_log_and_relative_timers(author, chat, begin, start):
    chat.command("event Ferry 2h\nadd-offset 30m")
    saved = ok(chat.post(f"{STORE}/default", {"begin": begin}))["store"]
    assert (saved["start"], saved["log"]) == (start, [])
    assert saved["events"] == {"ferry": {"description": "Ferry", "minutes": 90}}
    fresh = author.conversation(chat.character)
    assert (view(fresh)["now"], countdowns(fresh)) == (start, {"ferry": 90})


def test_a_default_keeps_the_storys_own_calendar(author, chat):
    chat.call("set_date", date=HARVEST)
    ok(chat.post(f"{STORE}/default", {"begin": "now"}))
    assert author.conversation(chat.character).preload()["context"] == f"## Story time\nIt is now {HARVEST}."


def test_timers_of_a_default_without_a_start_run_from_first_use(author):
    chat = author.chat(TRACKER, files={f"{TRACKER}.agent.json": {"events": {"x": {"description": "X", "minutes": 7}}}})
    assert toasts(chat, "advance_time", minutes=7) == ["Event fired: X"]


def test_a_swipe_takes_back_time_and_what_fired(chat):
    chat.command("event Ferry 20m")
    for swipe in "ab":
        assert toasts(chat.at(swipe, "start"), "advance_time", minutes=30) == ["Event fired: Ferry"]
        assert view(chat)["elapsed_minutes"] == 30
    assert "9:05 AM" in chat.fork(turn="start").call("advance_time", minutes=5)


@pytest.mark.parametrize(
    ("store", "named"),
    [
        ({"start": "1905-02-30T09:00"}, "start"),
        ({"start": "1905-12-03T09:00Z"}, "start"),
        ({"log": [{"kind": "advance", "minutes": -5}]}, "log[0]"),
        ({"log": [{"kind": "keyframe", "date": "1905-13-01"}]}, "log[0]"),
        ({"log": [{"kind": "pause"}]}, "log[0]"),
        ({"events": {"x": {"description": "X"}}}, "`at` or `minutes`"),
        ({"start": "9999-12-31", "log": [{"kind": "advance", "minutes": 9000}]}, "9999"),
        ({"events": {"x": {"description": "X", "minutes": 5_000_000_000}}}, "9999"),
    ],
)
def test_a_wrong_store_is_refused_whole(chat, store, named):
    assert named in problem(chat.put(STORE, {"store": store}), 422)
    assert view(chat)["now"] == "1905-12-03T09:00"


def test_a_tight_budget_keeps_the_date(chat):
    chat.command("\n".join(f"event bell {number} {number}h" for number in range(1, 40)))
    context = chat.preload(budget=300)["context"]
    assert len(context) <= 300
    assert "9:00 AM" in context
    assert "more not shown. Read them with list_events" in context


def test_an_events_description_may_be_in_quotes(chat):
    chat.command('event "Pizza delivery" 35m\nevent "Gull" docks 1h')
    descriptions = [event["description"] for event in chat.store(TRACKER)["events"].values()]
    assert descriptions == ["Pizza delivery", '"Gull" docks']


@pytest.mark.parametrize("date", ["", "12/03/1905", "1905-12-03T09:00:00Z"])
def test_a_stored_date_in_another_form_is_shown_the_right_one(chat, date):
    event = {"description": "Ferry", "at": date}
    places = {"start": date, "log": [{"kind": "keyframe", "date": date}], "events": {"a": event}, "fired": [event]}
    for name, value in places.items():
        assert "such as 1905-12-03T09:00" in problem(chat.put(STORE, {"store": {name: value}}), 422)
