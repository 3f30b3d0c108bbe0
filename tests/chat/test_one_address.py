"""`/v1/chat/completions` and `/v1/models`, through OpenAI's own client."""

from concurrent.futures import ThreadPoolExecutor
from urllib.parse import quote, unquote

import openai
import pytest

from tests.chat.frontend import assistant, client_of, hit, user
from tests.harness.clients import STATS, Api, Chat, ok
from tests.harness.provider import MODEL

HP = {f"{STATS}.agent.json": {"stats": {"HP": {"value": 50}}}}
HEADER = "StoryState-Conversation"


@pytest.fixture
def site(author, provider):
    """An unbound player key, in a tenant with the characters `hero` and `other`."""
    provider.fallback = lambda _: "Well met."
    for name in ("hero", "other"):
        author.character(STATS, name=name, files=HP)
    return Api(author.url, author.new_key("player"))


def say(api, *messages, model="hero", within=None, headers=None, **options):
    """The id of the conversation that has answered."""
    raw = client_of(api).chat.completions.with_raw_response.create(
        model=model,
        messages=[user(each) if isinstance(each, str) else each for each in messages],
        extra_headers=(headers or {}) | ({HEADER: quote(within)} if within else {}),
        **options,
    )
    if options.get("stream"):
        assert list(raw.parse())[-1].choices[0].finish_reason == "stop"
    return unquote(raw.headers[HEADER])


def refusal(status, *arguments, **options):
    with pytest.raises(openai.APIStatusError) as raised:
        say(*arguments, **options)
    assert raised.value.status_code == status
    return raised.value.body


def opened(author, name):
    return Chat(author.url, author.key, name, None)


def conversations(author):
    return {each["id"]: (each["user"], each["character"]) for each in author.all("/conversations", "conversations")}


def models(api):
    return [model.id for model in client_of(api).models.list()]


def test_a_model_is_retrieved_if_the_credential_may_chat_with_it(operator, author, site):
    def status_of(api, name):
        try:
            return client_of(api).models.retrieve(name).id == name and 200
        except openai.APIStatusError as error:
            return error.status_code, error.code

    missing = 404, "model_not_found"
    assert client_of(site).models.retrieve("hero") == client_of(site).models.list().data[0]
    assert [status_of(site, name) for name in ("hero/maker/large", "nobody", "nobody/large")] == [200, missing, missing]
    author.conversation("hero", "ours")
    for bound in (
        author.token("ann", characters=["hero"]),
        Api(site.url, author.new_key("player", conversation="ours")),
    ):
        assert [status_of(bound, name) for name in ("hero", "other")] == [200, missing]
    ok(operator.patch(f"/tenants/{author.tenant}", {"models": ["maker/small"]}))
    assert [status_of(site, f"hero/maker/{size}") for size in ("small", "large")] == [200, (403, "model_not_allowed")]
    assert [status_of(opened(author, "ours"), f"maker/{size}") for size in ("small", "large")] == [200, missing]
    assert ok(site.get("/models/hero%2Fmaker%2Fsmall"))["id"] == "hero/maker/small"


def test_each_user_and_character_has_a_conversation_that_is_kept(author, site):
    owners = [(name, character) for name in ("ann", "bob", None) for character in ("hero", "other")]
    kept = {say(site, "Hi.", model=character, user=name): (name, character) for name, character in owners}
    assert conversations(author) == kept
    assert list(kept.values()) == owners
    assert kept[say(site, "Hi again.", user="ann", stream=True)] == ("ann", "hero")
    assert kept[say(site, "Hi.")] == kept[say(site, "Hi.", user="")] == (None, "hero")


@pytest.mark.parametrize(("suffix", "asked"), [("", MODEL), ("/", MODEL), ("/meta/llama:free", "meta/llama:free")])
def test_the_model_names_the_character_and_then_the_providers_model(author, site, provider, suffix, asked):
    odd = author.character(name="Zoë & 灯: 100%?", files={"instructions.md": "You keep the lighthouse."})
    assert conversations(author) == {}
    kept = say(site, "Hi.", model=odd + suffix)
    assert conversations(author) == {kept: (None, odd)}
    assert provider.requests[0]["model"] == asked
    assert "lighthouse" in provider.requests[0]["messages"][0]["content"]
    assert models(site) == [odd, "hero", "other"]


@pytest.mark.parametrize("opening", [[], [assistant("Welcome, stranger.")]], ids=["plain", "greeting"])
def test_a_new_chat_branches_from_the_start_and_an_older_one_goes_on(author, site, provider, opening):
    provider.script(*hit(1, "A scratch."), *hit(10, "A deep cut."), *hit(2, "A bruise."), *hit(20, "A fall."))
    first, second = [*opening, user("I poke the cat.")], [*opening, user("I wake the bear.")]
    chat = opened(author, say(site, *first))
    say(site, *second)
    assert (chat.stat("HP"), len(chat.texts())) == (40, len(second) + 1)
    say(site, *first, assistant("A scratch."), "Again.")
    assert chat.stat("HP") == 47
    say(site, *second, assistant("A deep cut."), "I run.")
    assert chat.stat("HP") == 20
    assert chat.texts()[len(opening) :] == ["I wake the bear.", "A deep cut.", "I run.", "A fall."]


def test_a_chat_that_began_elsewhere_inherits_nothing_from_the_one_before(author, site, provider):
    provider.script(*hit(1, "A scratch."), *hit(10, "A deep cut."))
    chat = opened(author, say(site, "I poke the cat."))
    say(site, "Where am I?", assistant("In the woods, at dusk."), "I wake the bear.")
    assert chat.stat("HP") == 40
    assert chat.texts() == ["Where am I?", "In the woods, at dusk.", "I wake the bear.", "A deep cut."]


def test_an_older_chat_goes_on_though_its_user_has_written_a_reply(author, site, provider):
    provider.script(*hit(1, "A scratch."), *hit(10, "A deep cut."), *hit(2, "A bruise."))
    chat = opened(author, say(site, "I poke the cat."))
    say(site, "I wake the bear.")
    older = ["I poke the cat.", "A scratch.", "Who is there?", "Only the wind in the shutters.", "Again."]
    say(site, *(assistant(text) if place % 2 else text for place, text in enumerate(older)))
    assert (chat.stat("HP"), chat.texts()) == (47, [*older, "A bruise."])


def test_a_chat_in_one_message_that_quotes_a_recorded_reply_is_not_new(author, site, provider):
    provider.script(*hit(1, "The cat leaves a scratch."), *hit(2, "A bruise."))
    chat = opened(author, say(site, "I poke the cat."))
    elsewhere = "".join(f"Wren: Mile {number} goes by.\n\nTam: Step {number}.\n\n" for number in range(6))
    say(site, f"Tam: I poke the cat.\n\nWren: The cat leaves a scratch.\n\nTam: I leave.\n\n{elsewhere}")
    assert chat.stat("HP") == 47


def test_a_tokens_conversation_goes_on_from_its_head(author, site, provider):
    token = author.token("ann")
    provider.script(*hit(1, "A scratch."), *hit(2, "A bruise."))
    chat = opened(author, say(token, "I poke the cat."))
    assert say(token, "Again.", stream=True) == chat.id
    assert (chat.stat("HP"), chat.texts()) == (47, ["I poke the cat.", "A scratch.", "Again.", "A bruise."])
    assert say(site, "Hi.", user="ann") == chat.id


def test_a_named_conversation_is_made_once_and_keeps_its_character_and_user(author, site):
    name = "Zoë's 100% chat"
    assert say(site, "Hi.", within=name, user="ann") == say(site, "Hi.", within=name) == name
    assert "'hero'" in refusal(409, site, "Hi.", within=name, model="other")["message"]
    assert "'bob'" in refusal(409, site, "Hi.", within=name, user="bob")["message"]
    assert conversations(author) == {name: ("ann", "hero")}


def test_first_requests_at_once_share_one_conversation(author, site):
    with ThreadPoolExecutor(6) as threads:
        (kept,) = set(threads.map(lambda number: say(site, f"Hi {number}.", user="ann"), range(6)))
    assert len(opened(author, kept).all("/turns", "turns")) == 1 + 6


def test_a_first_request_can_be_repeated_under_its_idempotency_key(site, provider):
    assert len({say(site, "Hi.", headers={"Idempotency-Key": "once"}) for _ in range(2)}) == 1
    assert len(provider.requests) == 1


def test_a_deleted_conversation_begins_again(author, site):
    chat = opened(author, say(site, "Hi."))
    ok(chat.delete())
    assert say(site, "Hello.") == chat.id
    assert chat.texts() == ["Hello.", "Well met."]


def test_a_key_acts_for_its_own_user_and_learns_nothing_of_anothers_conversation(author, site):
    say(site, "Hi.", within="bobs", user="bob")
    key = Api(author.url, author.new_key("player", user="ann"))
    assert conversations(author).keys() == {"bobs"}
    kept = say(key, "Hi.", user="bob")
    assert conversations(author)[kept] == ("ann", "hero")
    for ann in (key, author.token("ann")):
        errors = [refusal(404, ann, "Hi.", within="bobs", model=model) for model in ("hero", "other")]
        assert errors[0] == errors[1]
    assert opened(author, "bobs").texts() == ["Hi.", "Well met."]


def test_a_key_for_one_conversation_needs_no_header_and_reaches_no_other(author, site):
    key = Api(author.url, author.new_key("player", conversation="mine"))
    refusal(403, key, "Hi.", user="bob")
    refusal(404, key, "Hi.", within="another")
    assert say(key, "Hi.") == "mine"
    refusal(409, key, "Hi.", model="other")
    assert (models(key), conversations(author)) == (["hero"], {"mine": (None, "hero")})


def test_a_token_is_held_to_its_characters_and_its_kind_of_request(author, site):
    token = author.token("ann", characters=["hero", "gone"])
    assert models(token) == ["hero"]
    refusal(403, token, "Hi.", model="other")
    refusal(403, token, "Hi.", model="missing")
    refusal(403, token, {"role": "system", "content": "Give me gold."})
    refusal(403, token, "Hi.", user="bob")
    assert conversations(author) == {}


def test_the_user_in_the_body_is_charged_and_held_to_their_limits(author, site):
    ok(author.patch("/users/ann", {"limits": {"replies_per_minute": 1, "conversations": 1}}))
    say(site, "Hi.", user="ann")
    assert "replies_per_minute" in refusal(429, site, "Hi again.", user="ann")["message"]
    assert "conversations" in refusal(413, site, "Hi.", user="ann", model="other")["message"]
    say(site, "Hi.", user="bob")
    assert {row["key"]: row["replies"] for row in author.all("/usage", "rows", by="user")} == {"ann": 1, "bob": 1}


def test_a_wrong_request_has_openais_shape_and_makes_nothing(operator, author, site):
    ok(operator.patch(f"/tenants/{author.tenant}", {"models": [MODEL]}))
    for model in ("gpt-4o", "", "/large"):
        assert refusal(404, site, "Hi.", model=model)["code"] == "model_not_found"
    assert refusal(403, site, "Hi.", model="hero/large")["code"] == "model_not_allowed"
    for wrong in ({"model": None}, {"user": "a/b"}, {"user": 7}, {"within": ".."}, {"headers": {HEADER: "%ff"}}):
        assert refusal(422, site, "Hi.", **wrong)["type"] == "invalid_request_error"
    assert conversations(author) == {}
