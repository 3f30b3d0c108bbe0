from tests.harness.clients import STATS, ok, problem
from tests.harness.snapshots import assert_restores_as_it_is, lasting_data, save, traces


def test_tokens_their_ends_and_chat_lists_are_restored(deployment, author):
    first = author.chat(STATS, user="ann", title="First", metadata={"pinned": True})
    second = author.conversation(first.character, user="ann")
    first.say("Hello.")
    ann, bob = author.token("ann"), author.token("bob")
    save(deployment)
    ok(author.delete("/users/bob/tokens"))
    listed = ok(ann.get("/conversations", order="recent"))
    assert_restores_as_it_is(deployment)
    assert ok(ann.get("/conversations", order="recent")) == listed
    assert [each["id"] for each in listed["conversations"]] == [first.id, second.id]
    problem(bob.get("/conversations"), 401)


def test_erasing_a_user_or_deleting_the_tenant_leaves_nothing_of_tokens_or_lists(deployment, operator, author):
    character = author.character(STATS)
    ok(author.token("otter").put("/conversations/otter-chat", {"character": character, "title": "otter"}))
    author.token("stoat")
    assert traces(deployment, "otter")
    ok(author.delete("/users/otter"))
    assert traces(deployment, "otter") == []
    ok(operator.delete(f"/tenants/{author.tenant}"))
    assert traces(deployment, "stoat") == []
    assert lasting_data(deployment.redis) == {}
