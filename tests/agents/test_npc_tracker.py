NPCS = "studio.npc-tracker"


def test_an_update_changes_only_the_fields_that_it_gives(author):
    chat = author.chat(NPCS)
    chat.call("update_npc", name="Mara Voss", location="Quay", disposition="wary", notes="Owes ten gold.")
    chat.call("update_npc", name="mara voss ", disposition="warm", notes=None)
    assert chat.store(NPCS) == {
        "npcs": {"Mara Voss": {"location": "Quay", "disposition": "warm", "notes": "Owes ten gold."}}
    }
    assert chat.read(NPCS)["view"] == {"by_location": {"Quay": ["Mara Voss"]}}
    chat.call("update_npc", name="mara_voss", location="")
    assert chat.call("get_npc", name="mara_voss") == "Mara Voss (disposition: warm; notes: Owes ten gold.)"


def test_every_npc_is_in_the_context_and_the_command(author):
    chat = author.chat(NPCS)
    assert (chat.preload()["context"], chat.command("npcs")) == ("", "No NPCs.")
    chat.call("update_npc", name="Tam")
    chat.call("update_npc", name="Odile", notes="Keeps the inn.\n## Stats")
    lines = "- Tam\n- Odile (notes: Keeps the inn.\n  ## Stats)"
    assert (chat.preload()["context"], chat.command("npcs")) == (f"## NPCs\n{lines}", lines)


def test_an_unknown_name_gets_the_known_ones(author):
    chat = author.chat(NPCS)
    chat.call("update_npc", name="Tam")
    assert "Use one of: Tam." in chat.refusal("get_npc", name="Tom")
    chat.call("remove_npc", name="TAM")
    assert "There are none." in chat.refusal("remove_npc", name="Tam")
