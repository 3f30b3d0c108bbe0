import pytest

from tests.chat.frontend import ask
from tests.harness.clients import MEMORY, STATS, ok

RECALL = {"id": "studio.history-search", "recall": 1000}
ALLERGY, QUESTION = "Tom is allergic to walnuts.", "Are there walnuts in this cake?"


def remembering(author, *agents, count=1500, scope="conversation", user="ann"):
    chat = author.chat({"id": MEMORY, "scope": scope}, *agents, user=user)
    chat.set_store(MEMORY, {"memories": {"food": ALLERGY} | {f"fact-{n}": "It rained that day." for n in range(count)}})
    return chat


def shown(chat, message=QUESTION, budget=1000):
    return chat.preload(message=message, budget=budget)["context"]


def test_a_matching_memory_leads_a_block_that_is_cut(author, provider):
    provider.script("No.")
    ask(remembering(author, RECALL), QUESTION)
    lines = provider.requests[-1]["messages"][-2]["content"].splitlines()
    assert (lines[1], lines[-2]) == (f"- food: {ALLERGY}", "- fact-1499: It rained that day.")
    assert lines[-1].startswith(f"({1501 - len(lines[1:-1])} more not shown.")


def test_without_recall_or_with_room_for_all_the_order_stays(author):
    assert ALLERGY not in shown(remembering(author))
    assert shown(remembering(author, RECALL, count=3), "It rained.").splitlines()[1] == f"- food: {ALLERGY}"


def test_a_block_that_only_other_agents_crowd_keeps_what_matches(author):
    chat = remembering(author, RECALL, STATS, count=25)
    chat.set_store(STATS, {"stats": {f"Skill {n}": {"value": n} for n in range(100)}})
    assert (ALLERGY in shown(chat), ALLERGY in shown(chat, "Hello.")) == (True, False)


@pytest.mark.parametrize("scope", ["conversation", "user"])
def test_matching_follows_the_stores_changes(author, scope):
    chat = remembering(author, RECALL, scope=scope)
    assert shown(chat).count(ALLERGY) == 1
    chat.call("set_memory", key="fact-7", value="The cake is a lie.")
    chat.call("set_memory", key="new", value="Walnuts are dear.")
    chat.call("delete_memory", key="food")
    context = shown(chat)
    assert [context.count(each) for each in ("a lie", "are dear", ALLERGY)] == [1, 1, 0]


def test_matching_follows_swipes_and_discarded_turns(author):
    chat = remembering(author, RECALL)
    chat.at("a", "start").call("set_memory", key="food", value="Tom likes pears.")
    assert "pears" in shown(chat, "Any pears?")
    assert ALLERGY in shown(chat.at("b", "start"))
    assert "pears" in shown(chat.at("a"), "Any pears?")
    ok(chat.delete("/turns/a"))
    assert ALLERGY in shown(chat.at("b"))
