"""What the tests of merging write with, and how they see a conflict."""

from tests.chat.frontend import client_tool
from tests.harness.clients import STATS, ok, tool_call

TIME, QUESTS, LOCATION = "studio.event-tracker", "studio.quest-log", "studio.location"
USERS_STATS = {"id": STATS, "scope": "user"}
FULL_HEALTH = {f"{STATS}.agent.json": {"stats": {"HP": {"value": 50}}}}
LOOK = {"tools": [client_tool("look")]}
SATCHEL = """/**
 * @agent my.satchel
 * @tool put
 * @tool-params {"type": "object"}
 * @tool add
 * @tool-params {"type": "object"}
 * @tool append
 * @tool-params {"type": "object"}
 * @tool write
 * @tool-params {"type": "object"}
 * @tool read
 * @tool-params {"type": "object"}
 */
export function onLoad(store) { store.loads = (store.loads ?? 0) + 1; }
export async function onToolCall(name, args, store, studio) {
  if (name === "put") Object.assign(store, args);
  if (name === "add") (store.bag ??= []).push(args.item);
  if (name === "append") await studio.files.append(args.path, args.text);
  if (name === "write") await studio.files.write(args.path, args.text);
  if (name === "read") return await studio.files.read(args.path);
}
"""


def damage(amount):
    return tool_call("delta_stat", name="HP", delta=-amount)


def conflicts(chat):
    return [(entry["agent"], entry["args"]) for entry in ok(chat.get("/log"))["entries"] if entry["kind"] == "conflict"]


def satchel(author, scope="conversation"):
    return author.chat({"id": "my.satchel", "scope": scope}, files={"agents/satchel.js": SATCHEL}, user="tam")
