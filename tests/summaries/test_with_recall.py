import pytest

from tests.chat.frontend import user
from tests.harness.clients import ok
from tests.summaries.telling import SUMMARY, story, tags, wait_for

SEARCH = "studio.history-search"


def sources(chat, tokens):
    headers = {"StoryState-History": "stored", "StoryState-Context-Tokens": str(tokens)}
    parts = ok(chat.post("/prompt", {"messages": [user("Which word?")]}, headers=headers))["parts"]
    return {part["source"]: part["text"] for part in parts if not part["left_out"]}


@pytest.mark.parametrize(
    ("agents", "recalls"),
    [([SEARCH, SUMMARY], True), ([{"id": SEARCH, "recall": 0}, SUMMARY], False), ([SEARCH], False)],
    ids=["ids alone", "turned off", "no summary"],
)
def test_recall_comes_with_the_summary_unless_it_is_turned_off(author, agents, recalls):
    chat = author.chat(*agents)
    chat.say(*story(0, 18, words=200))
    assert (SEARCH in sources(chat, 3000)) is recalls


def test_recall_gives_way_before_the_summary(author, provider):
    chat = author.chat(SEARCH, SUMMARY)
    chat.say(*story(0, 200, words=20))
    wait_for(chat, tags(0, 200))
    roomy, tight = sources(chat, 4000), sources(chat, 1200)
    assert "#0 " in tight[SUMMARY]
    assert len(tight.get(SEARCH, "")) < len(roomy[SEARCH]) / 4
