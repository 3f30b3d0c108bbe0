"""A data set with some of everything, and the reads that show all of it."""

from itertools import islice
from urllib.parse import quote

from tests.chat.frontend import ask, assistant, hit
from tests.harness.clients import MEMORY, RANDOM, STATS, Api, Author, Chat, Operator, ok, tool_call
from tests.harness.processes import ADMIN_KEY
from tests.harness.provider import ScriptedProvider
from tests.harness.snapshots import save

DIARY = """/**
 * @agent my.diary
 * @tool write_diary
 * @tool-description Adds a line.
 * @tool-params {"type": "object", "properties": {"line": {"type": "string"}}}
 */
export function onToolCall(name, args, store) {
  (store.lines ??= []).push(args.line);
  return `${store.lines.length} lines`;
}
"""
GAME = """
store.append("scores.txt", "began\\n")
local name = tools.call("user_input", {prompt = "Your name?"}).text
var.greeting = "Well met, " .. name
"""
EVERY_BUILT_IN = (
    *(MEMORY, STATS, RANDOM, "studio.event-tracker", "studio.quest-log", "studio.todo-list", "studio.npc-tracker"),
    *("studio.location", "studio.history-search", "studio.calendar"),
    {"id": "my.lore", "implementation": "studio.context-access", "contextFile": ".lore.md"},
    {"id": "my.menu", "implementation": "studio.agent-db", "contextFile": ".menu.json"},
    {"id": "my.sage", "implementation": "studio.sub-agent", "prompt": "Advise.", "description": "A sage.", "tools": []},
)
THIRTY_YEARS = 30 * 365 * 24 * 3600


def tell(url, midway):
    """Fills a deployment, and calls `midway` before the last changes. Returns the keys by name."""
    operator = Operator(url)
    author = Author(url, ok(operator.post("/tenants", {"id": "inn"}))["key"], "inn")
    other = Author(url, ok(operator.post("/tenants", {"id": "Inn"}))["key"], "Inn")
    ok(operator.patch("/tenants/Inn", {"limits": {"queued_jobs": 50}, "models": ["small"]}))
    other.conversation(other.character(MEMORY, name="keeper"), "main", user="ann").call(
        "set_memory", key="a", value="b"
    )

    agents = ({"id": MEMORY, "scope": "user"}, {"id": STATS, "debug": True}, RANDOM, "my.diary")
    files = {"agents/diary.js": DIARY, f"{STATS}.agent.json": {"stats": {"gold": {"value": 100}}}}
    author.character(*agents, files=files, name="keeper")
    ok(author.put("/characters/keeper/files/portrait.png", content=bytes(range(256))))
    ok(author.post("/characters/keeper/acknowledge"))
    _branch(author.conversation("keeper", "main", user="ann"), author)
    ok(operator.patch("/tenants/inn", {"limits": {"run_wait_seconds": THIRTY_YEARS}}))
    files = {".lore.md": "The bell sank.", ".menu.json": [{"dish": "eel"}]}
    # Without a start, story time would follow the clock, and the answers with it.
    files["studio.event-tracker.agent.json"] = {"start": "1905-12-03T09:00"}
    author.character(*EVERY_BUILT_IN, files=files, name="gm")
    _adventure(author.conversation("gm", "adventure", user="bob"))
    author.conversation("keeper", "赤い竜 & <Main>").say("No user here.")
    with ScriptedProvider() as provider:
        _duel(author.conversation("gm", "duel"), provider.attach(operator, author))
    midway()
    chat = Chat(url, author.key, "main", "keeper")
    ok(chat.delete("/turns/t2c"))
    ok(chat.patch("/messages/m1", {"content": "Your best room, please."}))
    chat.move_head("t2a")
    return {
        "operator": ADMIN_KEY,
        "monitor": ok(operator.post("/keys", {"role": "monitor"}))["key"],
        "author": author.key,
        "other": other.key,
        "player": author.new_key("player", user="ann"),
        "guest": author.new_key("player", conversation="main"),
    }


def _branch(chat, author):
    chat.at("t1").say({"id": "m1", "role": "user", "content": "A room, please.\n\u0000🗝"}, "And supper.")
    chat.call("set_memory", key="name", value="Ann")
    chat.call("write_diary", line="A guest came in from the rain. " * 20)
    ok(chat.put("/files/my.diary/maps/cellar.bin", content=b"\xff\x00cellar"))
    for turn, price in (("t2a", -10.10), ("t2b", -30), ("t2c", -1)):
        swipe = chat.at(turn, "t1")
        swipe.calls(tool_call("delta_stat", name="gold", delta=price), tool_call("write_diary", line=f"Paid {price}"))
        swipe.say({"id": f"reply-{turn}", "role": "assistant", "content": f"That will be {-price}."})
    ok(author.put("/conversations/fork", {"from": {"conversation": chat.id, "turn": "t2b"}}))


def _adventure(chat):
    chat.call("set_date", date="1905-12-03T23:30")
    chat.call("advance_time", minutes=45, note="Supper")
    chat.call("add_event", description="The ferry leaves", duration="2 hours")
    chat.call("add_quest", title="Raise the bell", description="It lies in the lake.")
    chat.call("add_todo", content="Find a boat", priority="high")
    chat.call("update_npc", name="Odile", location="the inn", disposition="wary")
    chat.call("move_to", location="The jetty", description="Slick with rain.")
    assert ok(chat.post("/runs", {"source": "log('done') var.score = 3"}))["status"] == "succeeded"
    assert ok(chat.post("/runs", {"source": GAME}))["status"] == "waiting"


def _duel(chat, provider):
    """Chat replies: one, and the same one regenerated."""
    chat.call("set_stat", name="HP", value=50)
    provider.script(*hit(5, "A scratch."), *hit(20, "A deep cut."))
    for _ in range(2):
        ask(chat, "En garde!")


def go_on(url, keys):
    """Shows that the story can be taken up where it was left, on any branch."""
    chat = Chat(url, keys["author"], "main", "keeper")
    chat.via(key=keys["guest"]).at("t3", "t2b").call("delta_stat", name="gold", delta=5)
    assert chat.call("write_diary", line="A refund") == "3 lines"
    assert (chat.stat("gold"), chat.at("t1").stat("gold"), chat.memories()) == (75, 100, {"name": "Ann"})
    adventure = Chat(url, keys["author"], "adventure", "gm")
    [waiting] = [run for run in adventure.all("/runs", "runs") if run["status"] == "waiting"]
    ended = ok(adventure.post(f"/runs/{waiting['id']}/input", {"text": "Bob"}))
    assert (ended["status"], ended["vars"]) == ("succeeded", {"greeting": "Well met, Bob"})
    assert adventure.get("/files/run/scores.txt").text == "began\n"
    assert "eel" in adventure.call("menu", query="dish: eel")
    with ScriptedProvider() as provider:
        provider.attach(Operator(url), Author(url, keys["author"], "inn")).script(*hit(1, "A graze."))
        duel = Chat(url, keys["author"], "duel", "gm")
        ask(duel, "En garde!", assistant("A scratch."), "Again!")
    assert (duel.stat("HP"), duel.texts()) == (44, ["En garde!", "A scratch.", "Again!", "A graze."])


def reads(url, keys):
    """Pairs of a key's name and a path: everything that can be read, at every turn."""
    found = [(name, "/whoami") for name in keys] + [("operator", "/tenants"), ("operator", "/keys")]
    for name in ("author", "other"):
        author = Api(url, keys[name])
        paths = ["/keys", "/characters", "/conversations", "/conversations?user=ann", "/users/ann"]
        for listed in author.all("/characters", "characters"):
            character = f"/characters/{listed['id']}"
            paths += [character, f"/conversations?character={listed['id']}"]
            paths += [f"{character}/files/{file['path']}" for file in ok(author.get(character))["files"]]
        for listed in author.all("/conversations", "conversations"):
            paths += _conversation_reads(author, f"/conversations/{quote(listed['id'], safe='')}")
        found += [(name, path) for path in paths]
    return found


def _conversation_reads(author, chat):
    paths = [chat, f"{chat}/turns", f"{chat}/log"]
    for run in author.all(f"{chat}/runs", "runs"):
        paths += [f"{chat}/runs/{run['id']}", f"{chat}/runs/{run['id']}/events"]
    for turn in author.all(f"{chat}/turns", "turns"):
        at = f"?turn={quote(turn['id'])}"
        paths += [f"{chat}/stores{at}", f"{chat}/messages{at}"]
        for agent in ("my.diary", "run"):
            files = author.all(f"{chat}/files/{agent}", "files", turn=turn["id"])
            paths += [f"{chat}/files/{agent}/{file['path']}{at}" for file in files]
    return paths


def answers(url, keys, asked):
    """By key and path: the body, which is JSON or else bytes as hex."""
    found = {}
    for name, path in asked:
        response = Api(url, keys[name]).request("GET", path)
        assert response.status_code == 200, (path, response.text)
        is_json = response.headers["content-type"] == "application/json"
        body = response.json(parse_float=str) if is_json else response.content.hex()
        found[f"{name} {path}"] = body
    return found


def without_additions(found, recorded):
    """A later release may answer with more fields."""
    if isinstance(found, dict) and isinstance(recorded, dict):
        return {key: without_additions(value, recorded[key]) for key, value in found.items() if key in recorded}
    if isinstance(found, list) and isinstance(recorded, list) and len(found) == len(recorded):
        return list(map(without_additions, found, recorded))
    return found


class Remembered:
    """The story, and all that could be read of it when it had been told."""

    def __init__(self, deployment):
        self._url = deployment.url
        self.keys = tell(self._url, midway=lambda: save(deployment))
        self.asked = reads(self._url, self.keys)
        self._answers, self._events = answers(self._url, self.keys, self.asked), self._first_events()

    def assert_same_answer(self, question):
        assert answers(self._url, self.keys, [question]).items() <= self._answers.items()

    def assert_same_events(self):
        assert self._first_events() == self._events

    def assert_unchanged(self):
        assert answers(self._url, self.keys, self.asked) == self._answers

    def _first_events(self):
        with Chat(self._url, self.keys["guest"], "main", "keeper").events(0) as events:
            return list(islice(events, 10))
