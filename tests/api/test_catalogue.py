import jsonschema

from tests.harness.clients import Api, ok


def test_any_key_of_a_tenant_reads_the_catalogue(author):
    catalogue = ok(Api(author.url, author.new_key("player", user="u1")).get("/agents"))
    agents = {agent["id"]: agent for agent in catalogue["agents"]}
    assert [name for name, agent in agents.items() if agent["deprecated"]] == ["studio.calendar"]
    assert [command["word"] for command in agents["studio.event-tracker"]["commands"]] == [
        *("event", "events", "remove-event", "date", "add-offset")
    ]
    for agent in agents.values():
        assert agent["description"]
        assert agent["deprecated"] or agent["guidance"]
        assert all(tool["function"]["description"] for tool in agent["tools"])


def test_the_standalone_agents_work_together_as_the_catalogue_describes_them(author):
    agents = [agent for agent in ok(author.get("/agents"))["agents"] if not agent["composable"]]
    chat = author.chat(*(agent["id"] for agent in agents))
    assert chat.preload()["tools"] == [tool for agent in agents for tool in agent["tools"]]
    chat.command("memory set a b\nstats set HP 2.5\nroll d6\nevent Bell 1m\nevent Tide 9m\nadd-offset 5.5m")
    chat.call("set_date", date="Frost 1")
    chat.call("add_quest", title="Q", description="")
    chat.call("add_todo", content="T")
    chat.call("update_npc", name="N")
    chat.call("move_to", location="L")
    for agent in agents:
        store = chat.get(f"/stores/{agent['id']}").json()["store"]
        jsonschema.validate(store, agent["store_schema"])
        assert chat.put(f"/stores/{agent['id']}", {"store": store}).json()["store"] == store


def labelled(schema):
    """Every option, those of nested objects too."""
    return [option for each in (schema, *schema.get("$defs", {}).values()) for option in each["properties"].values()]


def test_every_option_has_a_label_and_so_has_each_of_its_choices(author):
    catalogue = ok(author.get("/agents"))
    schemas = [catalogue["settings_schema"], catalogue["custom_options_schema"]]
    for schema in [*schemas, *(agent["options_schema"] for agent in catalogue["agents"])]:
        for option in labelled(schema):
            assert option["title"]
            assert set(option.get("x-labels", ())) == set(option.get("anyOf", [option])[0].get("enum", ()))


def test_an_agent_takes_whatever_its_options_schema_offers(author):
    files = {".a.json": '{"entries": [{"keys": ["bell"], "content": "It rings."}]}'}
    needed = {"contextFile": ".a.json", "prompt": "Help."}
    for agent in ok(author.get("/agents"))["agents"]:
        schema = agent["options_schema"]
        entry = {"id": "char.it", "implementation": agent["id"]} if agent["composable"] else {"id": agent["id"]}
        entry |= {name: needed[name] for name in schema["required"]}
        for name, option in schema["properties"].items():
            shape = option.get("anyOf", [option])[0]
            unusual = [*shape.get("enum", ()), shape.get("maximum"), shape.get("type") == "boolean" or None]
            if values := [value for value in unusual if value not in (None, option.get("default"))]:
                entry[name] = values[0]
        jsonschema.validate(entry, schema)
        made = ok(author.put("/characters/made", {"config": {"agents": [entry]}, "files": files}))
        assert agent["deprecated"] or made["diagnostics"] == []


def test_a_presets_entries_make_a_character_that_remembers_a_long_story(author):
    presets = {preset["id"]: preset for preset in ok(author.get("/agents"))["presets"]}
    for preset in presets.values():
        made = ok(author.put("/characters/made", {"config": {"agents": preset["entries"]}}))
        assert ([agent["id"] for agent in made["agents"]], made["diagnostics"]) == (preset["agents"], [])
    assert presets["companion"]["entries"][1:] == [
        {"id": "studio.history-search", "recall": 4000},
        "studio.summary",
    ]
