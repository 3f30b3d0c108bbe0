from tests.harness.clients import ok


def test_the_calendar_loads_with_a_warning_that_points_to_the_event_tracker(author):
    chat = author.chat("studio.calendar")
    character = ok(author.get(f"/characters/{chat.character}"))
    ((severity, message),) = [(each["severity"], each["message"]) for each in character["diagnostics"]]
    assert severity == "warning"
    assert "studio.event-tracker" in message
    assert (character["agents"][0]["active"], character["tools"], chat.preload()["context"]) == (True, [], "")
