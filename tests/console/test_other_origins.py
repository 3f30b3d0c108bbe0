"""A site's page, on an origin of its own, with a token."""

import pytest

from tests.harness.clients import STATS, Operator
from tests.harness.processes import Deployment
from tests.harness.provider import ScriptedProvider

pytestmark = pytest.mark.long

PLAY = """async ([url, token]) => {
  const headers = { Authorization: `Bearer ${token}`, "Content-Type": "application/json" };
  const events = (await fetch(`${url}/events`, { headers })).body.pipeThrough(new TextDecoderStream()).getReader();
  const reply = await fetch(`${url}/chat/completions`, {
    method: "POST",
    headers: { ...headers, "StoryState-Parent": "start", "Idempotency-Key": "1" },
    body: JSON.stringify({ messages: [{ role: "user", content: "Hi." }], stream: true }),
  });
  const text = await reply.text();
  let heard = "";
  while (!heard.includes("event: head")) heard += (await events.read()).value;
  const statuses = [];
  for (const [method, path] of [["GET", "/stores"], ["DELETE", ""]]) {
    statuses.push((await fetch(url + path, { method, headers })).status);
  }
  return [text.endsWith("[DONE]\\n\\n"), heard.includes(reply.headers.get("StoryState-Turn")), statuses];
}"""


def test_a_page_plays_and_follows_events_only_from_an_allowed_origin(browser, deployment, tmp_path):
    # Any page of the shared API serves as the site.
    with Deployment(tmp_path, cors_origins=deployment.url) as hosted, ScriptedProvider(lambda _: "Hello.") as provider:
        author = (operator := Operator(hosted.url)).tenant()
        provider.attach(operator, author)
        chat = author.chat(STATS, user="ann")
        given = [chat.url + chat.prefix, author.token("ann").key]
        with browser.new_page() as page:
            page.goto(deployment.url.replace("127.0.0.1", "localhost") + "/healthz")
            with pytest.raises(Exception, match="Failed to fetch"):
                page.evaluate(PLAY, given)
            page.goto(deployment.url + "/healthz")
            assert page.evaluate(PLAY, given) == [True, True, [403, 204]]
