import pytest

from tests.harness.clients import MEMORY, ok, problem

SEARCH = "studio.history-search"
SMALL_TALK = ["Rain again today.", "The stew needs salt.", "Someone knocks.", "A gull lands.", "Night falls."]


@pytest.fixture
def chat(author):
    return author.chat(SEARCH)


def said(message_id, name, content, **more):
    return {"id": message_id, "role": "assistant", "name": name, "content": content, **more}


def apart(*texts):
    """Messages with the ids 0, 1 and so on, too far from each other to be neighbours."""
    return [message for n, text in enumerate(texts) for message in (said(str(n), None, text), *SMALL_TALK)]


def search(chat, query, **params):
    return ok(chat.get("/search", q=query, turn=chat.place.get("turn"), **params))


def ids(chat, query, **params):
    return [hit["id"] for hit in search(chat, query, **params)["hits"]]


def test_the_tool_the_command_and_the_route_give_dated_excerpts(chat):
    chat.say("Hello.", said("m", "Mara", "That was\na betrayal.", time="2024-03-09T23:30:00Z"))
    excerpt = "[2024-03-09] Mara: That was a betrayal."
    assert chat.call("search_history", query="betrayal") == f"1 message matches:\n- {excerpt}"
    assert chat.command("search betrayal") == f"1 message matches:\n- {excerpt}"
    answer = search(chat, "betrayal")
    assert answer["total"] == 1
    assert {"id": "m", "role": "assistant", "excerpt": excerpt}.items() <= answer["hits"][0].items()
    assert chat.call("search_history", query="dragon").startswith("No messages match")
    assert chat.preload()["context"] == ""


def test_the_route_needs_no_agent_and_changes_nothing(author):
    chat = author.chat(MEMORY)
    chat.at("A", "start").say(said("a", None, "lantern"))
    chat.at("B", "start").say("rope")
    assert ids(chat.at("A").via(key=author.new_key("player", conversation=chat.id)), "lantern") == ["a"]
    assert chat.head() == "B"
    problem(chat.get("/search", q="rope", turn="C"), 404)
    assert "empty" in problem(chat.get("/search", q=" "), 422)


def test_an_exact_phrase_comes_first_and_quotes_ask_for_it_alone(chat):
    chat.say(*apart("Keys of silver, and more silver.", "Long ago " * 30 + "a Silver Key."))
    assert ids(chat, "silver key") == ["1", "0"]
    assert ids(chat, '"silver key"') == ["1"]


def test_a_whole_question_finds_the_message_that_answers_it(chat):
    for message in (
        said("answer", "Mara", "I sold my boat to the ferryman last spring."),
        said("other speaker", "Tom", "When I was young I did sell fish, and when I did, the boat stank."),
        said("other deed", "Mara", "The boat needs paint."),
    ):
        chat.say(message, *SMALL_TALK)
    assert ids(chat, "When did Mara sell the boat?")[0] == "answer"


def test_a_reply_is_found_by_the_words_of_the_question_before_it(chat):
    chat.say(*SMALL_TALK, said("asks", "Tom", "Where did you bury the chest?"), {"role": "assistant", "content": None})
    chat.say(said("replies", "Mara", "Under the old elm."), *SMALL_TALK)
    assert ids(chat, "Where is the chest buried?") == ["replies", "asks"]
    assert ids(chat, "chest") == ["asks"]


def test_neighbours_decide_between_equal_messages(chat):
    chat.say("The lighthouse is dark.", said("near", None, "It cost ten crowns."), *SMALL_TALK)
    chat.say("The mill is dark.", said("elsewhere", None, "It cost six crowns."), *SMALL_TALK)
    assert [each for each in ids(chat, "lighthouse cost") if each in ("near", "elsewhere")] == ["near", "elsewhere"]


@pytest.mark.parametrize(
    ("query", "text"),
    [
        ("promising", "She promised."),
        ("thief stealing", "Thieves stole it."),
        ("cafe", "At the CAFÉ."),
        ("Søren Łukasz", "lukasz"),
        ("ЗАМОК", "Старый замок."),
        ("किताब", "यह किताब है"),
        ("青マント", "昨日は青マントが港に来た。"),
        ("誰が灯台を直しましたか", "灯台は漁師が直した。"),
        ("竜", "赤い竜が飛ぶ。"),
        ("玛拉什么时候卖了船？", "我去年春天把船卖了。"),
        ("등대", "등대에서 만나자."),
        ("to be", "To be, or not."),
        ("moonst", "A moonstone."),
        ("🗝", "Take this 🗝️"),
        ('title:(x OR "y', "The title is lost."),
    ],
)
def test_words_are_matched_as_a_reader_would(chat, query, text):
    chat.say(*apart(text), "कताब", "别的事情")
    assert ids(chat, query) == ["0"]


def test_a_speakers_name_finds_and_favours_their_messages(chat):
    chat.say(said("will", "Will Ashby", "I like pears."), *SMALL_TALK, said("zoe", "Zoë", "I like plums."))
    assert ids(chat, "zoe") == ["zoe"]
    assert ids(chat, "What does Will like?") == ["will", "zoe"]


def test_a_long_message_is_shown_around_its_best_match(chat):
    padding = "Die Straße führt  weiter. " * 60
    chat.say(
        f"A boat. {padding}She sold both boats. {padding}", "海は静かだった。" * 200 + "青マントが来た。" + "風。" * 200
    )
    for query, shown in (("sell boat", "She sold both boats."), ("青マント", "青マントが来た。")):
        excerpt = search(chat, query)["hits"][0]["excerpt"]
        assert len(excerpt) < 330
        assert 120 < excerpt.index(shown) < 200


def test_the_total_counts_beyond_the_limit_and_ties_come_newest_first(chat):
    chat.say(*apart(*["A coin."] * 60))
    assert (search(chat, "coin", limit=2)["total"], ids(chat, "coin", limit=2)) == (60, ["59", "58"])
    assert chat.call("search_history", query="coin").endswith("(50 more not shown. Use more exact words.)")
    assert chat.call("search_history", query="coin", maxResults=1000).count("\n- ") == 50


def test_regular_expressions_are_javascripts_and_give_the_newest_first(chat):
    chat.say(*apart("Room 12.", "😀" * 400 + " room 345", "No room."))
    assert ids(chat, r"(?<=room )\d+", regex=True) == ["1", "0"]
    assert "room 345" in chat.call("search_history", query=r"\d{3}", isRegex=True)
    assert chat.command(r"search /Room \d/").startswith("1 message matches")
    assert "not valid" in chat.refusal("search_history", query="[", isRegex=True)
    assert "not valid" in problem(chat.get("/search", q="[", regex=True), 422)


def test_search_follows_swipes_edits_deletions_and_forks(chat):
    chat.say(said("first", None, "amber"))
    chat.at("A", "start").say(said("a", None, "amber jade"))
    assert ids(chat, "jade") == ["a"]
    chat.at("B", "start").say(said("b", None, "jade"))
    assert (ids(chat, "jade"), ids(chat.at("A"), "jade")) == (["b"], ["a"])
    assert "jade" not in chat.at("start").call("search_history", query="jade")

    ok(chat.patch("/messages/first", {"content": "onyx"}))
    assert (ids(chat, "amber"), ids(chat, "onyx"), ids(chat.fork(), "onyx")) == ([], ["first"], ["first"])
    ok(chat.delete("/messages/first"))
    assert ids(chat, "onyx") == []

    ok(chat.delete("/turns/B"))
    chat.at("C", "start").say(said("b", None, "pearl"))
    assert (ids(chat, "jade"), ids(chat, "pearl")) == ([], ["b"])


def test_a_conversation_made_again_under_its_id_starts_empty(author, chat):
    chat.say("secret")
    assert search(chat, "secret")["total"] == 1
    ok(chat.delete())
    problem(chat.get("/search", q="secret"), 404)
    author.conversation(chat.character, chat.id).say("other")
    assert search(chat, "secret")["total"] == 0
