"""Every message holds a tag such as `#7`, and the model's summary lists the tags that it was given."""

import re

from storystate.contracts.summary import OPENING
from tests.chat.frontend import assistant, user
from tests.harness.clients import ok
from tests.harness.processes import wait_until

SUMMARY = "studio.summary"


def tags_in(text):
    return re.findall(r"#\w+", text)


def tags(start, stop):
    return [f"#{number}" for number in range(start, stop)]


def story(start, stop, words=1):
    return [(assistant if number % 2 else user)(f"#{number}" + " word" * words) for number in range(start, stop)]


def is_for_summary(request):
    return request["messages"][0]["content"].startswith(OPENING)


def asked(provider):
    return list(filter(is_for_summary, provider.requests))


def listing(request):
    return " ".join(tags_in(request["messages"][-1]["content"])) if is_for_summary(request) else "Go on."


def summed_up(author, options=None, **entry):
    return author.conversation(author.character({"id": SUMMARY, "every": 4} | entry, options=options))


def chapters(chat):
    return chat.store(SUMMARY)["chapters"]


def told(chat):
    return [tag for chapter in chapters(chat) for tag in tags_in(chapter["text"])]


def wait_for(chat, expected):
    wait_until(lambda: told(chat) == expected, f"a summary of {expected}")


def is_idle(deployment, author):
    return not any(author.tenant.encode() in item for item in deployment.redis.zrange("ss:chat:summaries", 0, -1))


def settle(deployment, author):
    wait_until(lambda: is_idle(deployment, author), "the summaries")


def pieces(chat, *messages, tokens=1000):
    body = {"messages": list(messages) or [user("And then?")]}
    parts = ok(chat.post("/prompt", body, headers={"StoryState-Context-Tokens": str(tokens)}))["parts"]
    return [part for part in parts if part["source"] == SUMMARY]
