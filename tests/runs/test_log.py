import pytest

from tests.harness.runs import Run


def test_the_host_and_the_program_read_messages_back(chat):
    run = Run(
        chat,
        """
        log('the tide turns')
        log(('竜'):rep(256))
        print('depth', 12)
        var.first = events.read()[1].message
        var.later = #events.read(1)
        var.none = events.read(3)
        """,
    )
    assert run.result == {"first": "the tide turns", "later": 2, "none": []}
    assert [(event["seq"], event["message"]) for event in run.events("log")] == [
        (1, "the tide turns"),
        (2, "竜" * 256),
        (3, "depth 12"),
    ]
    assert set(run.events()[0]) == {"seq", "time", "type", "message"}


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("", "exactly one argument"),
        ("'a', nil", "exactly one argument"),
        ("7", "got a number"),
        (r"'\xc3'", "not valid UTF-8"),
        ("('x'):rep(257)", "at most 256 characters"),
        *[
            (f"'a{escape}'", "no newline or control")
            for escape in (r"\n", r"\t", r"\0", r"\127", r"\u{85}", r"\u{2028}")
        ],
    ],
)
def test_anything_but_one_short_line_is_refused(chat, arguments, cause):
    run = Run(chat, f"log({arguments})")
    assert cause in run.error
    assert run.events() == []


@pytest.mark.parametrize(("limits", "allowed"), [({}, 1024), ({"lua_log_events": 3}, 3), ({"lua_log_events": 0}, 0)])
def test_the_event_budget(chat, limits, allowed):
    run = Run(chat, "while true do log('again') end", limits=limits)
    assert "event budget" in run.error
    assert len(run.events()) == allowed


def test_the_budget_is_never_above_the_tenants(operator):
    run = Run(operator.tenant(lua_log_events=2).chat(), "while true do log('x') end", limits={"lua_log_events": 50})
    assert "budget of 2 (limit lua_log_events)" in run.error


def test_the_byte_budget_is_256_for_each_event(chat):
    run = Run(chat, "log(('竜'):rep(256)) log(('x'):rep(256)) log('x')", limits={"lua_log_events": 4})
    assert "byte budget of 1,024" in run.error
    assert len(run.events()) == 2


def test_the_budget_spans_waits_and_a_replay_spends_none_of_it(chat):
    run = Run(chat, "while true do log('x') tools.call('user_input', {}) end", limits={"lua_log_events": 3})
    assert run.answer("").answer("").status == "waiting"
    assert "event budget" in run.answer("").error
    assert len(run.events("log")) == 3
