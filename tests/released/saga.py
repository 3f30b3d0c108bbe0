"""What the release was asked to store. tests/snapshots/story.py has every built-in; this has the chat's own traces."""

import re
import threading

from tests.chat.frontend import ask, assistant, hit, raw_request, user
from tests.harness.clients import MEMORY, RANDOM, STATS, Api, Author, Chat, ok, tool_call
from tests.harness.processes import wait_until
from tests.harness.provider import MODEL, After, ScriptedProvider, calling
from tests.snapshots import story

SCRIBE = """/**
 * @agent my.scribe
 * @tool chronicle
 * @tool-params {"type": "object", "properties": {"line": {"type": "string"}}}
 */
export async function onToolCall(name, { line }, store, studio) {
  await studio.files.append("chronicle.txt", `${line}\\n`);
  store.lines = (store.lines ?? 0) + 1;
}
"""
# Going on replays it, and must come to the same draws and rolls.
GAME = """
local secret = math.random(1000000) .. "/" .. json.decode(tools.call("roll_dice", {query = "20d100"})).total
store.append("riddle.txt", secret)
var.first = tools.call("user_input", {prompt = "Your name?"}).text
var.second = tools.call("user_input", {prompt = "Your quest?"}).text
var.secret = secret
"""
LOOK = {"type": "function", "function": {"name": "look", "parameters": {"type": "object"}}}
LOOKING = tool_call("look") | {"id": "look"}
GREETING = assistant("A troll bars the bridge.")
OPENING = (GREETING, "I draw my sword.")
ROLL = {"tool_calls": [tool_call("roll_dice", query="20d100") | {"id": "roll"}]}
HURLED = (*OPENING, assistant("It hurls you at the parapet."), "I get up.")
FORD = {"model": MODEL, "messages": [user("I wade in.")]}
EXPORTS = {
    "character.zip": "/characters/troll/export",
    "conversation.zip": "/conversations/bridge/export",
    "user.json": "/users/ann",
}


def blow(damage, text):
    """A reply that changes a store, a user's store and a file."""
    calls = [
        tool_call("delta_stat", name="HP", delta=-damage),
        tool_call("set_memory", key="last blow", value=text),
        tool_call("chronicle", line=text),
    ]
    return calling(*calls), text


def roll_once(chat):
    return chat.post("/tool-calls", ROLL, headers={"Idempotency-Key": "the roll"})


def ask_once(chat):
    body = {"model": MODEL, "messages": [user("I ask the toll.")]}
    return chat.post("/chat/completions", body, headers={"Idempotency-Key": "the toll"})


def tell(operator, doomed_url, doomed_api):
    """Kills the second API in the middle of a reply. Returns the keys by name, and what `go_on` compares with."""
    author = Author(operator.url, ok(operator.post("/tenants", {"id": "saga"}))["key"], "saga")
    ok(operator.patch("/tenants/saga", {"limits": {"run_wait_seconds": story.THIRTY_YEARS}}))
    files = {"agents/scribe.js": SCRIBE, f"{STATS}.agent.json": {"stats": {"HP": {"value": 100}}}}
    files["instructions.md"] = "You are a troll."
    agents = ({"id": MEMORY, "scope": "user"}, {"id": STATS, "debug": True}, RANDOM, "my.scribe")
    author.character(*agents, files=files, name="troll")
    ok(author.put("/characters/troll/files/portrait.png", content=bytes(range(256))))
    bridge, toll, cave, ford = (
        author.conversation("troll", name, user="ann") for name in ("bridge", "toll", "cave", "ford")
    )
    with ScriptedProvider() as provider:
        provider.attach(operator, author)
        turns = _swipe(bridge, provider)
        ok(author.put("/conversations/fork", {"from": {"conversation": "bridge", "turn": turns["stamped"]}}))

        provider.script(*hit(3, "Three drops of blood."))
        kept = {"reply": ask_once(toll).text, "roll": roll_once(toll).text}
        run = ok(toll.post("/runs", {"source": GAME, "tools": ["roll_dice"]}))["id"]
        assert ok(toll.post(f"/runs/{run}/input", {"text": "Ann"}))["status"] == "waiting"

        provider.script(calling(tool_call("delta_stat", name="HP", delta=-4) | {"id": "stumble"}, LOOKING))
        ask(cave, "I enter the cave.", tools=[LOOK])

        kill_mid_reply(ford.via(doomed_url), doomed_api, provider)
    keys = {"author": author.key, "player": author.new_key("player", user="ann")}
    return {"keys": keys, "turns": turns, "kept": kept, "run": run}


def _swipe(bridge, provider):
    """Two replies to the opening, and two that follow the second. Returns their turns."""
    provider.script(*blow(5, "Its club grazes your arm."), *blow(20, "It hurls you at the parapet."))
    provider.script(*blow(1, "It stamps on your toe."), *blow(2, "It bites your ear."))
    return {
        "grazed": ask(bridge, *OPENING).turn,
        "hurled": ask(bridge, *OPENING, stream=True, headers={"StoryState-Activity": "true"}).turn,
        "stamped": ask(bridge, *HURLED).turn,
        "bitten": ask(bridge, *HURLED, stream=True).turn,
    }


def kill_mid_reply(chat, api, provider):
    """Leaves the pending turn `wading`, which has cost 7 HP."""
    asked = len(provider.requests)
    provider.script(calling(tool_call("delta_stat", name="HP", delta=-7)), After(threading.Event(), "Never said."))
    with raw_request(chat, FORD, {"StoryState-Turn": "wading"}):
        wait_until(lambda: len(provider.requests) == asked + 2, "the reply's second round")
        api.kill()


def is_pending(chat, turn):
    """Such a turn can be read, and is not listed."""
    return chat.get("/stores", turn=turn).is_success and turn not in [
        each["id"] for each in chat.all("/turns", "turns")
    ]


def answers(url, told):
    """By key and path, everything that can be read of the saga, at every turn."""
    author = Api(url, told["keys"]["author"])
    paths = ["/keys", "/characters/troll", "/characters/troll/files/portrait.png", "/conversations?user=ann"]
    paths += [f"/conversations/toll/runs/{told['run']}/events"]
    for name in ("bridge", "fork", "toll", "cave", "ford"):
        chat = f"/conversations/{name}"
        paths += [chat, *(f"{chat}/{part}" for part in ("head", "turns", "log", "runs", "search?q=parapet"))]
        for turn in author.all(f"{chat}/turns", "turns"):
            at = f"?turn={turn['id']}"
            paths += [f"{chat}/stores{at}", f"{chat}/messages{at}"]
            for agent in ("my.scribe", "run"):
                files = author.all(f"{chat}/files/{agent}", "files", turn=turn["id"])
                paths += [f"{chat}/files/{agent}/{file['path']}{at}" for file in files]
    return story.answers(url, told["keys"], [("author", path) for path in paths] + [("player", "/whoami")])


def assert_same_answers(earlier, later):
    """The later release may answer with more fields."""
    assert later.keys() == earlier.keys()
    for asked, body in earlier.items():
        assert story.without_additions(later[asked], body) == body, asked


def chat_in(url, told, name):
    return Chat(url, told["keys"]["author"], name, "troll")


def go_on(operator, told):
    """Takes up every thread that `tell` left."""
    url = operator.url
    with ScriptedProvider() as provider:
        provider.attach(operator, Author(url, told["keys"]["author"], "saga"))
        _go_on_swiping(chat_in(url, told, "bridge"), chat_in(url, told, "fork"), provider, told)
        _answer_the_clients_tool(chat_in(url, told, "cave"), provider)
        _retry_the_pending_turn(chat_in(url, told, "ford"), provider)
    toll = chat_in(url, told, "toll")
    ended = ok(toll.post(f"/runs/{told['run']}/input", {"text": "To cross"}))
    secret = toll.get("/files/run/riddle.txt").text
    assert re.fullmatch(r"\d+/\d+", secret)
    assert (ended["status"], ended["vars"]) == ("succeeded", {"first": "Ann", "second": "To cross", "secret": secret})


def _go_on_swiping(bridge, fork, provider, told):
    turns, player = told["turns"], bridge.via(key=told["keys"]["player"])
    assert bridge.memories() == {"last blow": "It bites your ear."}
    for history, parent, source, hp in (
        ((*HURLED, assistant("It bites your ear."), "I bite back."), "bitten", "match", 68),
        (HURLED, "hurled", "match", 70),
        ((*OPENING, assistant("Its club grazes your arm."), "I parry."), "grazed", "match", 85),
        ((*HURLED, assistant("It stamps on your big toe."), "I hop."), "stamped", "edited", 69),
    ):
        said = f"It strikes, from {parent}."
        provider.script(*blow(10, said))
        answer = ask(player, *history)
        assert (answer.parent, answer.source, bridge.stat("HP")) == (turns[parent], source, hp)
        assert bridge.texts() == [*(each if isinstance(each, str) else each["content"] for each in history), said]
    assert provider.requests[-1]["messages"][0]["content"].startswith("You are a troll.")
    chronicle = ["It hurls you at the parapet.", "It stamps on your toe.", said]
    assert bridge.get("/files/my.scribe/chronicle.txt").text.splitlines() == chronicle
    assert (fork.memories(), fork.stat("HP")) == ({"last blow": said}, 79)

    provider.script(*blow(30, "It sits on you."))
    assert ask(fork, *HURLED, assistant("It stamps on your toe."), "I yield.", stream=True).source == "match"
    assert (fork.stat("HP"), fork.store("my.scribe"), len(fork.texts()), bridge.stat("HP")) == (49, {"lines": 3}, 7, 69)


def _answer_the_clients_tool(cave, provider):
    provider.script("You see bones.")
    result = {"role": "tool", "tool_call_id": "look", "content": "Bones."}
    ask(cave, "I enter the cave.", assistant(None) | {"tool_calls": [LOOKING]}, result, tools=[LOOK])
    results = {each["tool_call_id"] for each in provider.requests[-1]["messages"] if each["role"] == "tool"}
    assert (results, cave.stat("HP"), cave.texts()[-1]) == ({"stumble", "look"}, 96, "You see bones.")


def _retry_the_pending_turn(ford, provider):
    assert (is_pending(ford, "wading"), ford.at("wading").stat("HP"), ford.stat("HP")) == (True, 93, 100)
    provider.script(*hit(1, "It is cold."))
    ok(ford.post("/chat/completions", FORD, headers={"StoryState-Turn": "wading"}))
    assert (ford.head(), ford.stat("HP"), ford.texts()) == ("wading", 99, ["I wade in.", "It is cold."])


def assert_repeats_get_the_kept_answers(url, told):
    toll = chat_in(url, told, "toll")
    assert {"reply": ask_once(toll).text, "roll": roll_once(toll).text} == told["kept"]
    assert toll.stat("HP") == 97
