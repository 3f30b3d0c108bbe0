import json

from storystate.storage.keys import Namespace
from tests.custom.sources import PROBE, probe_file
from tests.harness.clients import tool_call


def stored_bytes(deployment, chat):
    keys = deployment.redis.scan_iter(Namespace("*").conversation(chat.id).root + "*", count=10_000)
    return sum(deployment.redis.memory_usage(key, samples=0) for key in keys)


def test_the_journal_grows_with_the_change_and_not_with_the_store(author, deployment):
    chat = author.chat(PROBE, files=probe_file("javascript", "@debug false"))
    store = {"list": [{"name": f"item {number}"} for number in range(3000)]}
    chat.set_store(PROBE, store)
    before = stored_bytes(deployment, chat)
    for turn in range(10):
        calls = tool_call("probe", action="shift"), tool_call("probe", action="put", key="turn", value=turn)
        chat.at(f"t{turn}").calls(*calls)
    assert stored_bytes(deployment, chat) - before < len(json.dumps(store)) < before

    chat.move_head("start")
    assert chat.store(PROBE) == store
    assert chat.fork(turn="t4").store(PROBE) == {"list": store["list"][5:], "turn": 4}
