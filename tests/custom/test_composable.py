from tests.custom.sources import agent_file
from tests.harness.clients import ok

CODE = """
function on_tool_call(tool, _, store, studio, context)
  return tool .. " " .. studio.context.readFile(context.config.contextFile):await()
end
function mark(_, store) store.marked = true end
"""
DATA = {".north.txt": "ice", ".south.txt": "sand"}


def instance(name, **more):
    return {"id": f"char.{name}-lore", "implementation": "t.lore", "contextFile": f".{name}.txt", **more}


def test_a_single_tool_takes_each_instances_derived_name(author):
    files = agent_file("lua", "t.lore", "@tool look\n@tool-description Look it up.", CODE) | DATA
    chat = author.chat(instance("north"), instance("south", description="The south."), files=files)
    offered = [(tool["function"]["name"], tool["function"]["description"]) for tool in chat.preload()["tools"]]
    assert offered == [("north_lore", "Look it up."), ("south_lore", "The south.")]
    assert (chat.call("north_lore"), chat.call("south_lore")) == ("look ice", "look sand")


def test_several_tools_take_it_as_a_prefix_and_so_do_the_commands_of_several_instances(author):
    files = agent_file("lua", "t.lore", "@tool look\n@tool list\n@command @mark mark", CODE) | DATA
    chat = author.chat(instance("north"), instance("south"), files=files)
    assert (chat.call("north_lore_list"), chat.call("south_lore_look")) == ("list ice", "look sand")
    chat.command("south_lore_mark")
    assert (chat.store("char.north-lore"), chat.store("char.south-lore")) == ({}, {"marked": True})


def test_an_instance_whose_file_is_missing_is_inactive(author):
    files = agent_file("lua", "t.lore", "@tool look", CODE) | DATA
    view = ok(author.get(f"/characters/{author.character(instance('north'), instance('west'), files=files)}"))
    assert [agent["active"] for agent in view["agents"]] == [True, False]
    assert ".west.txt" in view["diagnostics"][0]["message"]
