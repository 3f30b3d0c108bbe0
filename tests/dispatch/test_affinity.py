import re
from collections import Counter
from itertools import takewhile

import pytest

from storystate.storage import keys
from tests.harness.clients import MEMORY, Operator
from tests.harness.processes import Deployment, wait_until

CALLS = 5


def workers_rung_for(chat, redis):
    with redis.monitor() as monitor:
        for number in range(CALLS):
            wait_until(lambda: redis.zcard(keys.LISTENERS) == 2, "both workers to be idle")
            chat.call("set_memory", key="count", value=str(number))
        redis.echo("the-end")
        commands = iter(lambda: monitor.connection.read_response().decode(errors="replace"), None)
        seen = "".join(takewhile(lambda command: "the-end" not in command, commands))
    return Counter(re.findall(rf'"XADD" "{keys.bell("")}(\w+)"', seen))


@pytest.mark.long
def test_a_conversation_stays_with_one_of_two_idle_workers_and_both_get_some(tmp_path):
    with Deployment(tmp_path, workers=2) as deployment:
        author = Operator(deployment.url).tenant()
        character = author.character(MEMORY)
        rung = [workers_rung_for(author.conversation(character), deployment.redis) for _ in range(16)]
    favourites = [each.most_common(1)[0] for each in rung]
    # A worker whose wait ends just as a job comes due also rings for itself.
    assert sum(count for _, count in favourites) >= 0.9 * sum(each.total() for each in rung)
    assert len({worker for worker, _ in favourites}) == 2
