import json

from storystate_workers.agents.lorebook.patterns import REST_MESSAGES
from tests.agents.lorebook.playing import entry, world
from tests.agents.lorebook.test_checking import LOREBOOK
from tests.harness.clients import MEMORY, STATS, ok, unique
from tests.harness.provider import MODEL

ENDLESS = "/(a+)+$/"
BAIT = "a" * 60 + "!"


def lore_chat(author, *entries, **options):
    return author.chat(LOREBOOK | options, files={".lore.json": world(*entries), "instructions.md": "Be the ferryman."})


def request(*texts):
    """The user speaks last."""
    roles = ["user" if (len(texts) - n) % 2 else "assistant" for n in range(len(texts))]
    return {"model": MODEL, "messages": [{"role": r, "content": text} for r, text in zip(roles, texts, strict=True)]}


def prompt(chat, provider, *texts):
    """All that the model gets for this history. It answers "Hm."."""
    provider.script("Hm.")
    ok(chat.post("/chat/completions", request(*texts)))
    return "\n".join(message["content"] for message in provider.requests[-1]["messages"])


def reasons(chat, *texts):
    parts = ok(chat.post("/prompt", request(*texts)))["parts"]
    return {part["text"]: part["why"] for part in parts if part["source"].startswith("char.lore")}


def test_entries_stand_in_their_places(author, provider):
    entries = entry("Before", "otter"), entry("After", "otter", position=1), entry("Unnamed", "eel")
    chat = lore_chat(author, *entries, entry("Deep", "/ot+er/", position=4, depth=1, role=2))
    assert prompt(chat, provider, "Hi", "Hm.", "An otter!").split() == [
        *("Before", "Be", "the", "ferryman.", "After", "Hi", "Hm.", "Deep", "An", "otter!")
    ]
    assert provider.requests[-1]["messages"][-2] == {"role": "assistant", "content": "Deep"}


def test_timers_follow_swipes_and_forks(author, provider):
    chat = lore_chat(author, entry("Lore", "otter", sticky=3, cooldown=9), scanDepth=1)
    assert "Lore" not in prompt(chat, provider, "Hi")
    early = chat.fork()
    for _swipe in range(2):
        assert "Lore" in prompt(chat, provider, "Hi", "Hm.", "otter")
    late = chat.fork()
    for each in (chat, late):
        assert "Lore" in prompt(each, provider, "Hi", "Hm.", "otter", "Hm.", "Well?")
        assert "Lore" not in prompt(each, provider, "Hi", "Hm.", "otter", "Hm.", "Well?", "Hm.", "otter")
    assert "Lore" not in prompt(early, provider, "Hi", "Hm.", "heron")
    # The message that began the timers is edited away.
    assert "Lore" not in prompt(chat, provider, "Hi", "Hm.", "heron")
    assert "Lore" in prompt(chat, provider, "Hi", "Hm.", "heron", "Hm.", "otter")


def test_a_preload_scans_the_recorded_messages_and_its_own(author):
    chat = lore_chat(author, entry("Otters", "otter"), entry("Eels", "eel", position=4, depth=2, role=1))
    chat.say("An otter.")
    loaded = chat.preload(message="An eel.")
    assert "Otters" in loaded["context"]
    assert loaded["inserts"] == [{"text": "Eels", "depth": 2, "role": "user"}]


def test_an_explanation_gives_reasons_and_starts_no_timer(author, provider):
    chat = lore_chat(author, entry("In", "otter", sticky=9), entry("Out{{// secret}}", "eel"))
    assert reasons(chat, "otter") == {
        "In": 'Its key "otter" is in the messages.',
        "Out": "None of its keys is in the last 2 messages.",
    }
    assert chat.store("char.lore") == {"timers": {}}


def test_a_pattern_that_never_ends_is_put_to_rest_in_that_conversation_alone(author, provider):
    chat = lore_chat(author, entry("First", "/ot+er/"), entry("Endless", ENDLESS), entry("Last", "/e+l/"), scanDepth=1)
    sent = prompt(chat, provider, f"otter eel {BAIT}")
    assert ("First" in sent, "Endless" in sent, "Last" in sent) == (True, False, True)
    assert "took too long" in reasons(chat, f"otter eel {BAIT}", "Hm.", "aaa")["Endless"]
    assert "Endless" in prompt(author.conversation(chat.character), provider, "aaa")
    rested = [f"otter eel {BAIT}", "Hm.", *map(str, range(REST_MESSAGES)), "aaa"]
    assert "Endless" in prompt(chat, provider, *rested)


def test_a_book_full_of_endless_patterns_still_gives_its_plain_entries(author, provider):
    chat = lore_chat(author, entry("Plain", "otter"), *(entry(f"E{n}", f"/(a+)+x{{0,{n}}}$/") for n in range(200)))
    assert "Plain" in prompt(chat, provider, f"otter {BAIT}")


def test_the_characters_messages_are_counted_across_turns(author, provider):
    chat = lore_chat(author, entry("@@activate_only_every 2\nEven", constant=True))
    history = ["Welcome.", "One"]
    seen = ["Even" in prompt(chat, provider, *history, *["Hm.", "More"] * turn) for turn in (0, 1, 1, 2, 3)]
    assert seen == [False, True, True, False, True]


def test_an_imported_card_plays_with_its_lore_its_greeting_and_the_persona(author, provider):
    entries = [
        {"keys": ["marsh"], "content": "{{user}} asks, and {{char}} tells of the heron.{{// {{char}} lies}}"},
        {"keys": ["heron"], "content": "The heron is old."},
        *({"keys": [], "constant": True, "content": f"@@is_greeting {n}\nScene {n}."} for n in (0, 1)),
    ]
    greetings = {
        "first_mes": "Good morning to you, {{user}}.",
        "alternate_greetings": ["Who knocks so late, {{user}}?"],
    }
    card = {"spec": "chara_card_v2", "data": {"name": "Wren", "character_book": {"entries": entries}} | greetings}
    ok(author.post(f"/characters/{(name := unique('wren'))}/import", content=json.dumps(card)))
    for greeting in ({"greeting": 1}, {}):
        chat = author.conversation(name, persona={"name": "Tam"}, **greeting)
        sent = prompt(chat, provider, "Who knocks so late, Tam?", "What is the marsh?")
        assert "Tam asks, and Wren tells of the heron." in sent
        assert [text in sent for text in ("The heron is old.", "Scene 1.", "Scene 0.", "lies")] == [1, 1, 0, 0]


def test_lore_reads_the_state(author, provider):
    book = world(entry("{{stat::gold}}|{{stat::none}}|{{memory::Name}}|{{storydate}}", constant=True))
    chat = author.chat(STATS, MEMORY, "studio.event-tracker", LOREBOOK, files={".lore.json": book})
    chat.command("stats set Gold 2.50\nmemory set Name {{user}}")
    chat.call("set_date", date="Frost 1")
    assert "2.5||{{user}}|Frost 1" in prompt(chat, provider, "Hi")


def test_a_short_preload_keeps_constants_and_then_the_highest_order(author):
    keyed = [entry(f"Otter {number:02}. " + "word " * 20, "otter", order=100 + number) for number in range(30)]
    chat = lore_chat(author, entry("Always. " + "word " * 20, constant=True, order=1), *keyed)
    context = chat.preload(message="An otter.", budget=400)["context"]
    assert [line[:8] for line in context.splitlines()] == ["Always. ", "Otter 28", "Otter 29", "(28 more"]


def test_the_search_tool_names_the_persona(author):
    book = {"entries": [{"keys": ["marsh"], "content": "<USER> fears the marsh, as any Magic User does."}]}
    card = {"spec": "chara_card_v2", "data": {"name": "Wren", "character_book": {"entries": [{"content": "Old."}]}}}
    ok(author.post("/characters/wren/import", content=json.dumps(card)))
    card["data"]["character_book"] = book
    ok(author.post("/characters/wren/import?keep=true", content=json.dumps(card)))
    for name, persona in (("Tam", {"persona": {"name": "Tam"}}), ("User", {})):
        for is_regex in (False, True):
            found = author.conversation("wren", **persona).call("lore", query="fears", isRegex=is_regex)
            assert f"{name} fears the marsh, as any Magic User does." in found
