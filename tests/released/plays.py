"""Agents written for the release, played through HTTP. Each play gives what an author would see of it."""

import json

from tests.harness.clients import MEMORY, ok, tool_call
from tests.released.release import FIXTURES

SUFFIXES = {"javascript": "js", "typescript": "ts", "python": "py", "lua": "lua"}
DEFAULT = '{"count": 1, "price": 1.10, "big": 12345678901234567890, "nothing": null, "holes": [null], "empty": []}'


def probe(author, provider, language):
    """Every tag, hook and bridge call."""
    file = f"agents/probe.{SUFFIXES[language]}"
    files = {file: (FIXTURES / file).read_text(), "my.probe.agent.json": DEFAULT, ".lore.txt": "The bell sank."}
    files["agents/lib/double.js"] = "globalThis.double = (number) => 2 * number;"
    provider.script("The sexton.")
    chat, seen = _begin(author, language, [{"id": "my.probe", "colour": "red"}], files)
    seen["preload"] = chat.preload()["context"]
    seen["call"] = _call(chat, "probe", count="2")
    seen["asked"] = {field: provider.requests[-1][field] for field in ("messages", "max_tokens")}
    failed = chat.calls(tool_call("fail"))
    seen["failure"] = [failed["results"][0]["ok"], "on purpose" in failed["messages"][0]["content"], failed["toasts"]]
    seen["store"] = chat.store("my.probe")
    seen["commands"] = [_command(chat, "@reset soon"), _command(chat, "reset 7"), chat.preload()["context"]]
    seen["log"] = sorted(each["result"] for each in ok(chat.get("/log"))["entries"] if each["kind"] == "log")
    return _plain(seen)


def herald(author, provider):
    """Needs a worker that has fixtures/built_ins among its agents."""
    provider.script("Who would have thought it?")
    chat, seen = _begin(author, "herald", [{"id": "studio.herald", "debug": True}, MEMORY], {})
    chat.say("Where is the bell?")
    seen["call"] = _call(chat, "cry", news="The bell is found", timesOver=3)
    seen["refused"] = _command(chat, "hush later")
    seen["store"] = chat.store("studio.herald")
    seen["hushed"] = [_command(chat, "hush now"), chat.store("studio.herald")]
    seen["preload"] = chat.preload()["context"].partition("\n\n")[0]
    seen["log"] = [each["args"] for each in ok(chat.get("/log"))["entries"] if each["kind"] == "cry"]
    return _plain(seen)


def _begin(author, name, agents, files):
    saved = ok(author.put(f"/characters/{name}", {"config": {"agents": agents}, "files": files}))
    seen = {part: saved[part] for part in ("diagnostics", "unverified")}
    seen["tools"] = [each for each in saved["tools"] if each["function"]["name"] in ("probe", "fail", "cry")]
    return author.conversation(name, f"with-{name}", user="ann").at("first"), seen


def _call(chat, tool, **arguments):
    answer = chat.calls(tool_call(tool, **arguments))
    assert answer["results"][0]["ok"], answer
    return {"result": json.loads(answer["messages"][0]["content"]), "toasts": answer["toasts"]}


def _command(chat, line):
    answer = chat.script(line)
    return [answer["results"][0]["ok"], answer["results"][0]["output"], answer["toasts"]]


def _plain(seen):
    """A decimal becomes its digits, so that 1.10 differs from 1.1."""
    return json.loads(json.dumps(seen, default=str))
