"""A tenant that has one of everything, and for each route a request that it accepts."""

import json

from tests.harness.clients import MEMORY, RANDOM, STATS, ok, tool_call, unique
from tests.harness.provider import MODEL
from tests.importing.files import card, picture, send

LORE = {"entries": [{"keys": ["hello"], "content": "The causeway floods."}]}
WAITING = {"source": "while true do tools.call('user_input', {}) end"}
HELLO = [{"role": "user", "content": "hello"}]

# By the operation's id. The others need none.
BODIES = {
    "add_messages": {"messages": HELLO},
    "answer_run": {"text": "north"},
    "begin_conversation": {"character": "odile"},
    "call_tools": {"tool_calls": [tool_call("get_stats")]},
    "change_conversation": {},
    "change_tenant": {},
    "change_user": {"limits": {}},
    "chat_with_character": {"model": "odile", "messages": HELLO},
    "check_agent_file": {"path": "agents/a.lua", "source": ""},
    "complete_chat": {"messages": HELLO},
    "create_conversation": {"character": "odile", "user": "ann"},
    "create_key": {"role": "monitor"},
    "create_token": {"user": "ann"},
    "edit_message": {"content": "goodbye"},
    "import_character": json.dumps(card()).encode(),
    "import_chat": b'{"mes": "hello"}',
    "move_head": {"turn": "t1"},
    "patch_store": [],
    "preload": {},
    "publish_version": {},
    "replace_store": {"store": {}},
    "run_commands": {"script": "stats"},
    "save_agent_file": b"A note.",
    "save_character": {"config": {"agents": [MEMORY]}},
    "save_character_file": b"A note.",
    "save_default": {},
    "serve_mcp": {"jsonrpc": "2.0", "id": 1, "method": "tools/list"},
    "show_prompt": {"messages": HELLO},
    "start_run": WAITING,
    "track_turn": {},
}
QUERIES = {"import_chat": {"append": "true"}, "search_messages": {"q": "hello"}}


class Stage:
    """`ids` are for the paths' parameters, and `keys` by role."""

    def __init__(self, operator, provider):
        author = operator.tenant()
        provider.attach(operator, author)
        # `model` in a path is a character's id on one route, and the provider's model on another.
        ok(operator.patch(f"/tenants/{author.tenant}", {"models": [MODEL, "odile"]}))
        config = ok(send(author, picture(chara=card(character_book=LORE))))["config"]
        config["agents"] += [MEMORY, STATS, RANDOM, "studio.event-tracker", "studio.history-search"]
        ok(author.put("/characters/odile/files/config.json", config))
        ok(author.put("/characters/odile/files/notes.md", content="A note."))
        # Nobody plays the first, so it can be deleted.
        for _ in range(2):
            ok(author.post("/characters/odile/versions"))
        chat = author.conversation("odile", "chat", user="ann")
        chat.at("t1").say(HELLO[0] | {"id": "m1"})
        chat.at("t2").say({"role": "assistant", "content": "Wipe your boots."})
        ok(chat.put(f"/files/{MEMORY}/notes.md", content="A note."))
        self.ids = {
            "agent_id": MEMORY,
            "character_id": "odile",
            "conversation_id": "chat",
            "key_id": ok(author.post("/keys", {"role": "player"}))["id"],
            "message_id": "m1",
            "model": "odile",
            "path": "notes.md",
            "run_id": ok(chat.post("/runs", WAITING))["id"],
            "tenant_id": author.tenant,
            "turn_id": "t2",
            "user": "ann",
            "version": 1,
        }
        self.keys = {"operator": operator.key, "author": author.key, "token": author.token("ann").key}


def usual_body(operation_id, role):
    if (operation_id, role) == ("create_key", "author"):
        return {"role": "player"}
    return {"id": unique("tenant")} if operation_id == "create_tenant" else BODIES.get(operation_id)
