import pytest

from storystate_workers.lookup.folding import fold
from storystate_workers.lookup.ranking import ranked
from storystate_workers.lookup.terms import stems, terms
from tests.harness.clients import MEMORY, ok, unique

SEARCH, TIME = "studio.history-search", "studio.event-tracker"


def shared_stems(first, second, language):
    """`ranked` would also find the one inside the other."""
    return set.intersection(*(set(stems(terms(fold(text), language), language)) for text in (first, second)))


def save(author, name, language):
    config = {"agents": [MEMORY, SEARCH, TIME], "language": language}
    return ok(author.put(f"/characters/{name}", {"config": config}))


@pytest.mark.parametrize(
    ("language", "query", "text"),
    [
        (None, "книга", "Я читаю книгу."),
        (None, "고양이", "고양이를 키운다"),
        (None, "집", "집에 간다"),
        (None, "咖啡", "他喜欢喝咖啡"),
        (None, "cafe", "At the café"),
        (None, "ＴＥＡ", "Some tea"),
        (None, "selling", "She sold it"),
        ("de", "Haus", "Die Häuser brennen"),
        ("es_MX", "comer", "Ella comió"),
    ],
)
def test_every_search_finds_the_same_words(author, language, query, text):
    save(author, name := unique("character"), language)
    chat = author.conversation(name)
    for each in (text, "Rain"):
        chat.say(each)
        chat.call("set_memory", key=str(len(each)), value=each)
        chat.call("advance_time", minutes=1, note=each)
    for tool in ("search_history", "search_memory", "find_event"):
        result = chat.call(tool, query=query)
        assert text in result, tool
        assert "Rain" not in result, tool


@pytest.mark.parametrize(
    ("language", "query", "text"),
    [
        ("en", "красный", "красная"),
        ("en", "ανθρώπου", "άνθρωπος"),
        ("en", "كتاب", "الكتاب"),
        ("en", "किताब", "किताबों"),
        ("ru", "ships", "a ship"),
        ("fr", "aimer", "aimées"),
        ("fr", "cheval", "les chevaux"),
        ("es", "canción", "canciones"),
        ("es", "comer", "comían"),
        ("pt-br", "coração", "corações"),
        ("it", "libro", "i libri"),
        ("pl", "książka", "książkę"),
        ("pl", "kot", "kotów"),
        ("nb", "hest", "hestene"),
        ("tr", "kitap", "kitapları"),
        ("tlh", "ships", "a ship"),
    ],
)
def test_a_word_finds_its_other_forms_and_they_find_it(language, query, text):
    assert shared_stems(query, text, language)


def test_function_words_are_those_of_the_language():
    assert not shared_stems("die Katze", "die Tür", "de")
    assert shared_stems("die Katze", "they die", "en")


def test_a_rare_word_counts_for_more():
    assert ranked("lamp oil", ["lamp", "lamp", "oil"], "en") == [2, 0, 1]


def test_a_whole_word_comes_before_part_of_one(author):
    chat = author.chat(MEMORY)
    chat.set_store(MEMORY, {"memories": {"sister": "Ana's twin"} | {f"k{n}": "a banana" for n in range(2000)}})
    assert chat.call("search_memory", query="Ana").startswith("- sister: Ana's twin\n- k1999: a banana")


def test_the_search_route_follows_a_change_of_language(author):
    save(author, name := unique("character"), "en")
    chat = author.conversation(name)
    chat.say("Das Haus brennt.")
    assert ok(chat.get("/search", q="Häuser"))["total"] == 0
    save(author, name, "de-AT")
    assert ok(chat.get("/search", q="Häuser"))["total"] == 1


@pytest.mark.parametrize("language", ["Old Norse", "German", "", 7, {"style": "formal"}, ["de"]])
def test_a_language_that_is_no_tag_is_ignored_with_a_warning(author, language):
    [diagnostic] = save(author, name := unique("character"), language)["diagnostics"]
    assert diagnostic["severity"] == "warning"
    assert "BCP 47" in diagnostic["message"]
    chat = author.conversation(name)
    chat.say("She sold it.")
    assert ok(chat.get("/search", q="sell"))["total"] == 1


def test_story_time_is_read_in_the_language(author):
    save(author, name := unique("character"), "de")
    chat = author.conversation(name)
    assert chat.call("set_date", date="3.5.1888") == "It is now Thursday, May 3, 1888, 9:00 AM."
    assert "in 1 hour 30 minutes" in chat.command("event Neues Jahr in anderthalb Stunden")
    assert "9:20 AM" in chat.command("add-offset zwanzig Minuten")
