import asyncio
from datetime import datetime, timedelta
from decimal import Decimal

from hypothesis import given
from hypothesis import strategies as st

from storystate.contracts.limits import Limits
from storystate.storage.keys import Shelf
from storystate.storage.state.cells import Cells
from storystate_workers.agents.event_tracker import dates
from storystate_workers.agents.event_tracker.events import Event
from storystate_workers.agents.event_tracker.ledger import Advance, Clock, Keyframe, Label, replay
from storystate_workers.agents.event_tracker.timeline import Timeline

START = Clock(datetime.fromisoformat("1905-12-03T09:00"))

advances = st.decimals(0, 30, places=2).map(Advance)
labels = st.sampled_from(["Frost 1", "Thaw 9"]).map(Label)
keyframes = st.integers(-120, 240).map(lambda minutes: Keyframe(dates.stored(START.now + timedelta(minutes=minutes))))
logs = st.lists(advances | labels | keyframes, max_size=20)
logs_without_keyframes = st.lists(advances | labels, max_size=10)


def end_of(log):
    return replay(START, log)[-1]


def unsaved_timeline():
    return Timeline(Cells(None, Shelf("", ""), 0, lens=None), "tracker", Limits())


@given(logs_without_keyframes)
def test_the_clock_is_the_start_plus_every_advance(log):
    total = sum(record.minutes for record in log if isinstance(record, Advance))
    assert end_of(log).now == START.now + timedelta(milliseconds=int(total * 60_000))


@given(logs, logs, keyframes, logs)
def test_a_keyframe_absorbs_all_that_is_before_it(before, edited, keyframe, after):
    assert end_of([*before, keyframe, *after]) == end_of([*edited, keyframe, *after])


@given(logs, logs_without_keyframes)
def test_an_edit_ripples_to_every_later_date(before, after):
    plain = replay(START, [*before, Advance(Decimal(0)), *after])[len(before) + 1 :]
    longer = replay(START, [*before, Advance(Decimal(60)), *after])[len(before) + 1 :]
    assert {late.now - early.now for early, late in zip(plain, longer, strict=True)} == {timedelta(hours=1)}


@given(logs)
def test_manual_mode_lasts_from_a_label_to_the_next_keyframe(log):
    dated = [record for record in log if not isinstance(record, Advance)]
    assert end_of(log).is_manual == bool(dated and isinstance(dated[-1], Label))


@given(logs, st.integers(11, 200))
def test_recording_step_by_step_agrees_with_the_replay_and_announces_each_thing_once(log, minutes):
    async def play():
        timeline, copy, announced = unsaved_timeline(), unsaved_timeline(), []
        await timeline.replace(b'{"start": "1905-12-03T09:00"}')
        await timeline.events.put("bell", Event("bell", minutes=Decimal(minutes)).anchored(START.now))
        for record in log:
            passage = await timeline.record(record)
            announced += [event.warned for event in passage.warned] + [0] * len(passage.fired)
        await copy.replace(await timeline.dump())
        return await timeline.clock(), await copy.clock(), announced

    stepped, reloaded, announced = asyncio.run(play())
    assert stepped == reloaded == end_of(log)
    assert announced == sorted(set(announced), reverse=True)
    assert (0 in announced) == any(clock.now >= START.now + timedelta(minutes=minutes) for clock in replay(START, log))
