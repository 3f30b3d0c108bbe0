"""Damaged input gets a result or an explanation, never a crash. Dice and filters are fuzzed beside their tests."""

from contextlib import suppress

import msgspec

from storystate_workers.agents.event_tracker import dates, durations
from storystate_workers.custom.manifest import parse_manifest
from storystate_workers.custom.starters import describe
from storystate_workers.engine.failures import AgentError
from storystate_workers.sandboxes import pool, wire
from storystate_workers.sandboxes.languages import languages
from tests.fuzz.mutations import dice, mutated


def test_manifests():
    for language in languages().values():
        starters = describe(language).starters
        heads = [language.manifest.search(source)[0] for source in (starters.plain, starters.composable)]
        for source in mutated(dice(), heads, 1000):
            lines = range(1, source.count("\n") + source.count("\r") + 2)
            assert all(mistake.line in lines for mistake in parse_manifest(source, language).mistakes), source


def test_durations():
    for text in mutated(
        dice(), ["35m", "1 hour 35 minutes", "2.5 days and 3 secs", "half an hour", "1w 2d", "90"], 5000
    ):
        with suppress(AgentError):
            assert 0 <= durations.parse(text) <= durations.MOST_MINUTES, text


def test_dates():
    samples = ["1905-12-03T23:30", "Sunday, December 3, 1905, 9:30 AM", "3rd of Dec 1905 at noon", "25/12/1905 7pm"]
    for text in mutated(dice(), samples, 5000):
        with suppress(AgentError):
            if moment := dates.read(text):
                assert dates.from_stored(dates.stored(moment)) == moment, text


def test_frames_from_a_sandbox():
    messages = [
        wire.Call("log", b'["hi"]', True),
        wire.Answer(msgspec.Raw(b"\x91\x01")),
        wire.EngineFailure("a", "b"),
    ]
    pieces = [bytes([byte]) for byte in range(256)] + [b"\x91" * 5000, b"\xdd\xff\xff\xff\xff", b"\xc6\x7f\xff\xff\xff"]
    for frame in mutated(dice(), list(map(msgspec.msgpack.encode, messages)), 5000, pieces):
        with suppress(pool._Stop):
            assert type(pool._decode(pool._MESSAGE, bytearray(frame))) in set(map(type, messages))
