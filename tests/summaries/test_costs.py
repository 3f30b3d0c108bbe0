import pytest

from tests.chat.frontend import ask
from tests.harness.clients import Operator
from tests.harness.processes import Deployment
from tests.harness.provider import ScriptedProvider
from tests.summaries.telling import is_for_summary, settle, story, summed_up


@pytest.mark.long
def test_a_reply_reads_no_more_of_a_long_story_than_of_a_short_one(tmp_path):
    def model(request):
        return "It happened. " * 38 if is_for_summary(request) else "Go on."

    with Deployment(tmp_path, snapshot_seconds=3600) as deployment, ScriptedProvider(model) as provider:
        operator = Operator(deployment.url)
        author = operator.tenant()
        provider.attach(operator, author)

        def traffic(length):
            chat, counts = summed_up(author, {"history": "stored", "contextTokens": 3000}, every=40), []
            chat.say(*story(0, length, words=15))
            settle(deployment, author)
            for _ in range(4):
                before = deployment.redis.info("stats")["total_net_output_bytes"]
                ask(chat, "And then?")
                counts.append(deployment.redis.info("stats")["total_net_output_bytes"] - before)
                assert "It happened." in provider.requests[-1]["messages"][0]["content"]
            return counts[0], min(counts)

        (short_first, short), (long_first, long) = traffic(400), traffic(4000)
        assert long_first < 1.3 * short_first
        assert long < 1.3 * short
