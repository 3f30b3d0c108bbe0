LOCATION = "studio.location"


def test_a_place_is_as_it_was_left(author):
    chat = author.chat(LOCATION)
    assert (chat.preload()["context"], chat.command("location")) == ("", "No location yet.")
    chat.call("move_to", location="Cellar", description="Damp.", notes="A loose brick.")
    chat.call("move_to", location="Quay")
    assert chat.preload()["context"] == "## Location\n- Current location: Quay"
    chat.call("move_to", location="cellar")
    assert chat.command("location") == (
        "- Current location: Cellar\n- Description: Damp.\n- Notes: A loose brick.\n"
        "- Recent moves: Cellar → Quay → Cellar"
    )
    assert chat.read(LOCATION)["view"] == {"visits": {"Cellar": 2, "Quay": 1}}
    assert chat.preload()["context"] == (
        "## Location\n- Current location: Cellar\n- Description: Damp.\n- Notes: A loose brick."
    )


def test_describing_the_current_place_again_is_no_move(author):
    chat = author.chat(LOCATION)
    chat.call("move_to", location="Cellar", description="Damp.")
    chat.call("move_to", location="CELLAR", notes="Flooding.")
    assert chat.store(LOCATION) == {
        "current": "Cellar",
        "places": {"Cellar": {"description": "Damp.", "notes": "Flooding."}},
        "history": ["Cellar"],
    }


def test_a_tight_budget_keeps_the_name(author):
    chat = author.chat(LOCATION)
    chat.call("move_to", location="Cellar", description="Damp. " * 100)
    assert "Current location: Cellar\n(1 more " in chat.preload(budget=150)["context"]
