import re

import pytest

NAMES = [f"item{number:02}" for number in range(40)]
LONG = "with a tale\n- that runs on " * 3

STORES = {
    "list_quests": (
        "studio.quest-log",
        {
            "active": {name: {"title": name, "description": LONG} for name in NAMES[:30]},
            "history": {name: {"title": name, "status": "failed"} for name in reversed(NAMES[30:])},
        },
    ),
    "list_todos": (
        "studio.todo-list",
        {
            "open": {name: {"content": LONG} for name in NAMES[:30]},
            "closed": {name: {"content": LONG} for name in reversed(NAMES[30:])},
        },
    ),
    "list_npcs": ("studio.npc-tracker", {"npcs": {name: {"notes": LONG} for name in NAMES}}),
    "list_events": (
        "studio.event-tracker",
        {"events": {name: {"description": LONG, "minutes": 1 + NAMES.index(name)} for name in reversed(NAMES)}},
    ),
}


@pytest.mark.parametrize("tool", STORES)
def test_all_that_the_budget_leaves_out_can_be_read(operator, tool):
    agent, store = STORES[tool]
    chat = operator.tenant(tool_result_chars=1000).chat(agent)
    assert chat.call(tool).startswith("No ")
    chat.set_store(agent, store)
    assert f"more not shown. Read them with {tool}" in chat.preload(budget=500)["context"]
    pages = [chat.call(tool)]
    while onward := re.search(r"Call again with offset (\d+)\.\)$", pages[-1]):
        pages.append(chat.call(tool, offset=int(onward[1])))
    assert len(pages) > 2
    assert [name for page in pages for name in dict.fromkeys(re.findall(r"item\d+", page))] == NAMES
    assert "only 40" in chat.refusal(tool, offset=40)
