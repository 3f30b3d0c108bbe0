import pytest

from tests.harness.clients import MEMORY


@pytest.fixture
def chat(author):
    return author.chat(MEMORY)


def test_a_memory_is_set_corrected_read_and_forgotten(chat):
    chat.call("set_memory", key="name", value="Marc")
    chat.call("set_memory", key="age", value=31)
    chat.call("set_memory", key="name", value="Mara")
    assert chat.preload()["context"] == "## Memories\n- name: Mara\n- age: 31"
    assert chat.call("get_memory", key="name") == "Mara"
    chat.call("delete_memory", key="name")
    for tool in ("get_memory", "delete_memory"):
        assert "no memory 'name'" in chat.refusal(tool, key="name")
    assert chat.store(MEMORY) == {"memories": {"age": "31"}}


def test_search_puts_the_whole_phrase_first(chat):
    chat.command(
        "memory set pet a Red Fox\nmemory set coat red, with fox fur\nmemory set door red\nmemory set sky grey"
    )
    assert chat.call("search_memory", query="red fox") == "- pet: a Red Fox\n- coat: red, with fox fur\n- door: red"
    assert chat.call("search_memory", query="zebra") == "No memory mentions 'zebra'."


def test_a_long_result_is_cut_at_whole_records_and_says_so(chat):
    chat.set_store(MEMORY, {"memories": {f"k{n}": "tide " * 20 + "end" for n in range(500)}})
    result = chat.call("search_memory", query="tide")
    *records, note = result.split("\n")
    assert 15_000 < len(result) <= 16_000
    assert all(record.endswith("end") for record in records)
    assert note.startswith(f"({500 - len(records)} more not shown.")
    chat.call("set_memory", key="essay", value="x" * 20_000)
    assert chat.call("get_memory", key="essay")[15_900:].endswith("(cut off; 20,000 characters in all)")


def test_commands_keep_a_value_as_typed_and_take_a_quoted_key(chat):
    assert chat.command("memory") == "No memories."
    chat.command("""memory set "old friend" She said: "don't  go"\nmemory set b 2""")
    assert chat.command("memory get old friend") == """She said: "don't  go\""""
    chat.command('memory delete "old friend"')
    assert chat.command("memory") == "- b: 2"


@pytest.mark.parametrize(
    "line", ["memory set", "memory set key", "memory frob x", "memory get none", "memory delete x"]
)
def test_a_wrong_command_fails(chat, line):
    assert chat.script(line)["remaining"] == line


def test_a_search_ranks_the_whole_of_a_large_store(chat):
    found = {"0": "a brass key", "1200": "a key", "2400": "brass"}
    chat.set_store(MEMORY, {"memories": dict.fromkeys(map(str, range(2500)), "nothing") | found})
    assert chat.call("search_memory", query="brass key") == "- 0: a brass key\n- 2400: brass\n- 1200: a key"
