import re

from tests.chat.frontend import user
from tests.harness.clients import ok
from tests.harness.snapshots import save, wipe_and_restore


def test_a_pick_outlasts_a_restore(deployment, author, provider):
    choices = ",".join(map(str, range(1000)))
    chat = author.chat(files={"instructions.md": f"{{{{pick:{choices}}}}} {{{{pick:{choices}}}}}"})

    def request_of(conversation):
        return ok(conversation.post("/prompt", {"messages": [user("Hi.")]}))["request"]

    before = request_of(chat)
    assert re.fullmatch(r"\d+ \d+", before["messages"][0]["content"])
    save(deployment)
    wipe_and_restore(deployment)
    assert request_of(chat) == request_of(chat.fork()) == before
