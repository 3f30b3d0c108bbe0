import secrets

import pytest

from tests.chat.frontend import hero, user
from tests.harness.processes import wait_until
from tests.harness.provider import HANG_UP, KEY, Refuse, Steps, delta

pytestmark = pytest.mark.long

QUOTING = {"error": {"message": f"The key {KEY} is not welcome."}}


@pytest.mark.parametrize(
    "answer",
    ["Hello.", Refuse(400, QUOTING), Refuse(401, QUOTING), Steps(QUOTING), Steps(delta(content="He"), HANG_UP)],
    ids=["reply", "400", "401", "error in the stream", "broken stream"],
)
def test_the_providers_key_is_in_no_trace_of_a_reply(collector, operator, author, provider, answer):
    provider.attach(operator, author).script(answer)
    trace = secrets.token_hex(16)
    headers = {"traceparent": f"00-{trace}-{secrets.token_hex(8)}-01"}
    hero(author).post("/chat/completions", {"messages": [user("Hi.")], "stream": True}, headers=headers)
    wait_until(lambda: {span.kind for span in collector.spans(trace)} >= {"server", "client", "consumer"})
    assert set(provider.keys) == {f"Bearer {KEY}"}
    assert KEY.encode() not in b"".join(collector.bodies)
