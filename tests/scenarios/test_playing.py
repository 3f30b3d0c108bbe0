"""On one scratch service. The command itself is in tests/cli."""

import json

import httpx
import pytest

from storystate.local.scratch import scratch_service
from storystate.models.settings import ModelSettings
from storystate.scenarios.playing import Player
from storystate.scenarios.report import describe
from storystate.scenarios.scenario import read_scenario
from storystate.scenarios.stand_in import StandIn
from tests.harness.clients import MEMORY, STATS, tool_call
from tests.harness.provider import KEY, MODEL, Refuse, ScriptedProvider, calling

PAY = {"calls": [{"name": "delta_stat", "arguments": {"name": "gold", "delta": -5}}]}
ROLL = {"calls": [{"name": "roll_dice", "arguments": {"query": "d1000000"}}]}


@pytest.fixture(scope="module")
def real():
    with ScriptedProvider() as provider:
        yield provider


@pytest.fixture(scope="module")
def stand_in(real):
    with StandIn(ModelSettings(model_url=real.url, model_key=KEY, model=MODEL)) as running:
        yield running


@pytest.fixture(scope="module")
def player(stand_in):
    with scratch_service() as scratch:
        yield Player(scratch, stand_in)


@pytest.fixture
def character(player, tmp_path):
    def save(*agents, code=None, instructions="Keep the inn.", **config):
        (tmp_path / "config.json").write_text(json.dumps({"agents": [STATS, *agents]} | config))
        (tmp_path / "instructions.md").write_text(instructions)
        (tmp_path / f"{STATS}.agent.json").write_text('{"stats": {"gold": {"value": 50}, "keys": {"value": 1}}}')
        if code:
            (tmp_path / "agents").mkdir()
            (tmp_path / "agents/a.js").write_text(code)
        assert player.save(tmp_path) == []

        def play(*steps, **fields):
            return list(player.play(tmp_path, read_scenario(json.dumps({"steps": steps} | fields).encode())))

        return play

    return save


def gold(value):
    return {"state": {STATS: {"stats.gold.value": value}}}


def report(played):
    return "\n".join(line for step in played for line in describe("s.yaml", step, verbose=False))


def test_a_summary_takes_none_of_a_scripts_rounds(character):
    play = character({"id": "studio.summary", "every": 2})
    steps = [
        {"user": f"Night {n}", "model": [PAY, f"Sleep {n}."], "expect": {"reply": f"Sleep {n}."}} for n in range(8)
    ]
    steps[-1]["expect"]["state"] = {"studio.summary": {"chapters[0].text": "The story went on."}}
    assert [step.misses for step in play(*steps)] == [[]] * 8


def test_each_expectation_can_fail_and_shows_what_came(character):
    expect = {"prompt": ["keep the inn"], "not_prompt": ["is now 45"], "reply": "Go away", "not_reply": "Sleep"}
    state = {
        STATS: {"stats.gold.value": 40, "stats.keys.value": True, "stats.gol": 1, "abs(stats)": 1},
        "a.b": {"x": 1},
    }
    played = character()(
        {"user": "A room", "model": [PAY, "Sleep well."], "expect": expect | {"state": state}}, {"user": "?"}
    )
    assert [len(step.misses) for step in played] == [9]
    for words in (
        "step 1 (user: A room)",
        'nearest line is "Keep the inn."',
        "[user] A room",
        'got a tool message with "gold is now 45 (was 50)."',
        'expected the reply to have "Go away"',
        'got "Sleep well."',
        "to be 40\n          got 45",
        'got null. The store is {"stats"',
        f"no such agent. The character has: {STATS}",
    ):
        assert words in report(played)


def test_swipes_and_commands_follow_the_branch(character):
    played = character()(
        {"command": "stats set gold 20", "expect": gold(20)},
        {"user": "A room", "model": [PAY, "First"], "expect": gold(15)},
        {"swipe": True, "model": ["Second"], "expect": gold(20) | {"not_prompt": "First"}},
        {"swipe": True, "model": [PAY, PAY | {"text": "Third"}, "try"], "expect": {"reply": ["Third", "try"]}},
        {"user": "Thanks", "model": ["Yes"], "expect": {"prompt": ["A room", "Third"], "not_prompt": "Second"}},
        {"command": "stats delta gold much"},
    )
    assert [step.ok for step in played] == [True] * 5 + [False], report(played)
    assert "The command failed." in report(played)


def test_scenarios_share_nothing_not_even_a_users_store(character):
    play, remember = character({"id": MEMORY, "scope": "user"}), {"command": "memory set guest Tam"}
    step = {"user": "Hello", "model": "Evening", "expect": {"prompt": "Tam"}}
    assert (play(remember, step)[-1].ok, play(step)[-1].ok) == (True, False)


@pytest.mark.parametrize("tracking", ["tools", "after", "both"])
def test_one_script_serves_every_tracking_mode(character, tracking):
    played = character(chat={"tracking": tracking})(
        {"user": "A room", "model": [PAY, "Sleep well."], "expect": gold(45) | {"reply": "Sleep well."}},
        {"user": "Thanks", "model": ["Good night."], "expect": gold(45)},
    )
    assert report(played) == ""


def test_the_seed_decides_dice_and_an_agents_chance(character):
    code = "/** @agent my.a\n@tool draw */ export function onToolCall(_, __, store) { store.x = Math.random(); }"
    play = character("studio.random", "my.a", code=code)
    rounds = [ROLL, ROLL, {"calls": [{"name": "draw"}]}, "Done."]

    def drawn(seed):
        played = play({"user": "Roll", "model": rounds}, {"swipe": True, "model": rounds}, seed=seed)
        stores = [step.came.stores for step in played]
        rolls = [roll["total"] for each in stores for roll in each["studio.random"]["history"]]
        return rolls + [each["my.a"]["x"] for each in stores]

    first, other = drawn(7), drawn(8)
    assert len({*first, *other}) == 12
    assert drawn(7) == first


def test_a_deployments_dice_are_not_seeded(author):
    character = author.character("studio.random")
    for name in ("a.7", "b.7"):
        author.put(f"/conversations/{name}", {"character": character})
    calls = {"tool_calls": [tool_call("roll_dice", query="9d1000")]}
    rolls = [author.post(f"/conversations/{name}/tool-calls", calls).json() for name in ("a.7", "b.7")]
    assert rolls[0]["messages"][0]["content"] != rolls[1]["messages"][0]["content"]


def test_a_script_that_is_too_short_fails_and_one_that_is_too_long_warns(character):
    short, long = (character()({"user": "A room", "model": rounds}) for rounds in ([PAY], ["Sorry", "we are full."]))
    assert (short[0].ok, "no round left" in report(short)) == (False, True)
    assert (long[0].ok, "warning: Nothing asked for" in report(long)) == (True, True)


def test_an_agents_request_takes_a_round_but_is_not_the_prompt_and_its_failure_is_shown(character):
    code = """/** @agent my.a
        @api studio.model
        @tool go */ export async function onToolCall(tool, args, store, studio) {
            throw new Error("The well is " + await studio.callModel("A secret question"));
        }"""
    rounds = [{"calls": [{"name": "go"}]}, "dry", "Hm."]
    played = character("my.a", code=code)(
        {"user": "Look", "model": rounds, "expect": {"not_prompt": "secret", "reply": "Hm."}},
        {"user": "Again", "model": ["No."]},
    )
    assert [step.ok for step in played] == [True, True]
    assert report(played).count("warning: my.a go({}) failed: agents/a.js:4: Error: The well is dry") == 1


def test_a_step_without_a_script_asks_the_real_provider(character, real):
    real.script(calling(tool_call("delta_stat", name="gold", delta=-2)), "Supper, then.")
    played = character()(
        {"user": "A room", "model": [PAY, "Sleep well."]},
        {"user": "Supper", "expect": gold(43) | {"prompt": ["Sleep well.", "gold: 45"], "reply": "Supper, then."}},
    )
    assert report(played) == ""
    assert (real.requests[-1]["model"], real.keys[-1]) == (MODEL, f"Bearer {KEY}")


def test_the_real_providers_refusal_is_shown_without_its_key(character, real):
    real.script(Refuse(400, {"error": {"message": f"No such model for {KEY}"}}))
    shown = report(character()({"user": "Hello"}))
    assert ("No such model" in shown, KEY in shown) == (True, False)


def test_only_the_scratch_service_reaches_the_real_provider(stand_in):
    stand_in.begin_step(None)
    assert httpx.get(f"{stand_in.as_provider['url']}/models", trust_env=False).status_code == 401


def test_the_seed_decides_macros_and_lore(character, tmp_path):
    entries = [{"content": f"lore {n}", "constant": True, "probability": 50, "useProbability": True} for n in range(40)]
    (tmp_path / ".book.json").write_text(json.dumps({"entries": dict(enumerate(entries))}))
    choices = ",".join(map(str, range(500)))
    instructions = "|{{user}}|{{roll:d1000000}}|{{random:N}}|{{pick:N}}|".replace("N", choices)
    book = {"id": "my.book", "implementation": "studio.lorebook", "contextFile": ".book.json"}
    play = character(book, instructions=instructions)

    def drawn(seed):
        (played,) = play({"user": "Hello", "model": "Evening"}, seed=seed, persona={"name": "Tam"})
        return "".join(message.text for message in played.came.prompt).split("|")[:5]

    first = drawn(7)
    assert ("lore" in first[0], first[1], drawn(7)) == (True, "Tam", first)
    assert [one == other for one, other in zip(first, drawn(8), strict=True)] == [False, True, False, False, False]


def test_a_hook_that_fails_is_a_warning_and_one_that_replies_leaves_no_prompt(character):
    code = """/** @agent my.a */ export function onMessage(text) {
        return text === "/help" ? { reply: "Ask me." } : text.nothing.here;
    }"""
    played = character("my.a", code=code)(
        {"user": "Hello", "model": "Evening"},
        {"user": "/help", "model": [], "expect": {"reply": "Ask me.", "prompt": "inn"}},
    )
    assert [len(step.misses) for step in played] == [0, 1]
    assert "agents/a.js:2: TypeError" in report(played[:1])
    assert "no model was asked" in report(played[1:])
