from collections import Counter

from storystate.layout import giving_way, size_of_parts
from storystate_workers.agents.lorebook.activation import MOST_JUDGED_KEYS, MOST_PASSES
from storystate_workers.agents.lorebook.entries import LARGEST_BUDGET
from storystate_workers.agents.lorebook.reading import MOST_KEYS
from tests.agents.lorebook.playing import Story, compiled, entry, world


def always(content, **fields):
    return entry(content, constant=True, **fields)


def test_entries_stand_by_order_and_ties_against_their_activation():
    entries = entry("Recursed", "weir"), entry("First: weir", "otter"), entry("Second", "otter"), always("Low", order=1)
    assert Story(*entries, always("High", order=200.5)).texts("otter") == [
        *("Low", "Recursed", "Second", "First: weir", "High")
    ]


def test_positions_become_places():
    entries = [always(f"{position}", position=position, depth=1, role=2, order=position) for position in range(8)]
    assert [(part.text, part.place, part.depth, part.role) for part in Story(*entries).parts("Hi")] == [
        ("0", "before", 0, "system"),
        *((text, "after", 0, "system") for text in "156"),
        ("4", "depth", 1, "assistant"),
        *((text, "depth", 4, "system") for text in "23"),
    ]
    assert {(part.place, part.role) for part in Story(*entries, placement="late").parts("Hi")} == {("late", "system")}


def test_an_entry_activates_those_that_it_mentions_and_a_circle_ends():
    entries = entry("1: weir", "otter", order=1), entry("2: eel", "/we+ir/", order=2), entry("3: otter", "eel", order=3)
    assert Story(*entries).texts("otter") == ["1: weir", "2: eel", "3: otter"]
    assert Story(*entries, recursive=False).texts("otter") == ["1: weir"]


def test_recursion_can_be_prevented_at_either_end():
    assert Story(entry("weir", "otter", preventRecursion=True), entry("B", "weir")).texts("otter") == ["weir"]
    story = Story(entry("weir", "otter"), entry("B", "weir", excludeRecursion=True))
    assert (story.texts("otter"), story.texts("weir")) == (["weir"], ["B"])


def test_a_secondary_key_may_come_from_another_entry():
    assert Story(entry("Both", "otter", keysecondary=["weir"]), always("weir")).texts("otter") == ["Both", "weir"]


def test_a_delayed_entry_needs_a_recursion_and_waits_for_its_level():
    story = Story(entry("Delayed", "otter", delayUntilRecursion=True), entry("Other", "eel"))
    assert (story.texts("otter"), story.texts("otter eel")) == ([], ["Delayed", "Other"])
    fallback = entry("Fallback", "otter", keysecondary=["weir"], selectiveLogic=2, delayUntilRecursion=2)
    story = Story(fallback, entry("weir", "eel", delayUntilRecursion=1), always("Start"))
    assert (story.texts("otter"), story.texts("otter eel")) == (["Fallback", "Start"], ["weir", "Start"])


def test_hidden_keys_recurse_and_comments_do_not():
    story = Story(always("A{{hidden_key:weir}}{{// eel}}{{comment: eel}}"), entry("Weir", "weir"), entry("Eel", "eel"))
    assert story.texts("Hi") == ["Weir", "A"]


def test_a_long_chain_is_cut_off():
    story = Story(*(entry(f"k{(n + 1) % 500}", f"k{n}") for n in range(500)))
    assert len(story.texts("k0")) == MOST_PASSES


def test_recursion_ends_sooner_if_each_pass_has_many_keys_to_judge():
    waiting = entry("Never", "k0", keysecondary=[f"absent{n}" for n in range(MOST_KEYS)])
    story = Story(waiting, *(entry(f"k{n + 1}", f"k{n}") for n in range(MOST_PASSES)))
    assert len(story.texts("k0")) == MOST_JUDGED_KEYS // MOST_KEYS


def test_entries_outside_the_budget_have_a_bound_of_their_own():
    text = "." * (LARGEST_BUDGET // 2 + 1)
    assert len(Story(always(text, ignoreBudget=True), always(text, ignoreBudget=True)).texts("Hi")) == 1


def test_probability_is_rolled_once_for_each_request():
    entries = entry("Often", "otter", probability=75), always("Never", probability=0)
    story = Story(*entries, always("Sure: otter", probability=0, useProbability=False))
    counts = Counter(text for _ in range(400) for text in story.texts("otter"))
    assert (counts["Never"], counts["Sure: otter"]) == (0, 400)
    assert 270 < counts["Often"] < 330


def test_a_group_draws_one_member_by_weight():
    story = Story(always("Rain", group="sky", groupWeight=300), always("Sun", group="sky"))
    counts = Counter(tuple(story.texts("Hi")) for _ in range(400))
    assert counts.keys() == {("Rain",), ("Sun",)}
    assert 270 < counts["Rain",] < 330


def test_the_preferred_member_with_the_highest_order_wins_all_its_groups():
    preferred = [always(f"{order}", group="sky, sea", groupOverride=True, order=order) for order in (1, 2)]
    story = Story(*preferred, always("Sky", group="sky", order=9), always("Sea", group="sea", order=0))
    assert story.texts("Hi") == ["2"]
    assert story.why_not(2) == 'It is constant. Entry 1 has the place of its group "sky".'


def test_a_group_that_is_settled_stays_so_in_recursion():
    story = Story(entry("weir", "otter", group="g"), entry("Late", "weir", group="g", groupOverride=True, order=200))
    assert story.texts("otter") == ["weir"]


def test_group_scoring_prefers_the_member_with_most_keys():
    scored = {"group": "songs", "useGroupScoring": True}
    story = Story(entry("Any", "song", groupOverride=True, **scored), entry("Ghost", "song", "ghost", **scored))
    assert (story.texts("a song"), story.texts("a ghost song")) == (["Any"], ["Ghost"])


def active_on(story, *said):
    return "".join("#" if texts else "-" for texts in story.turns(*said))


def test_timers_count_messages_and_are_not_prolonged():
    assert active_on(Story(entry("A", "x", sticky=5)), *"xx...") == "###--"
    assert active_on(Story(entry("A", "x", cooldown=3)), *"xxxxx") == "#-#-#"
    assert active_on(Story(entry("A", "x", sticky=3, cooldown=4)), *"x.xxx.") == "##--##"
    assert active_on(Story(always("A", delay=4)), *"....") == "--##"


def test_a_sticky_entry_needs_no_luck_and_holds_its_group():
    story = Story(entry("A", "x", sticky=99, probability=50, group="g"), entry("B", "y", group="g", groupOverride=True))
    while story.turns("x") != [["A"]]:
        pass
    assert story.turns(*"y" * 10) == [["A"]] * 10


def test_in_a_group_the_cooldown_holds_while_the_entry_is_sticky():
    assert active_on(Story(entry("A", "x", sticky=5, cooldown=3, group="g")), *"x..") == "#-#"


def test_a_timer_ends_if_the_chat_does_not_advance_or_the_entry_changes():
    story = Story(entry("A", "x", sticky=9))
    assert (story.texts("x"), story.texts("edited")) == (["A"], [])
    story.texts("x")
    story.book = compiled(world(entry("B", "x", sticky=9)))
    assert story.turns(".") == [[]]


def test_over_budget_constants_stay_and_then_the_highest_order():
    entries = [entry(f"Order {order}", "x", order=order) for order in (2, 4, 3)]
    story = Story(*entries, always("Always.", order=1), entry("s", "x", order=0), budget=22)
    assert story.texts("x") == ["Always.", "Order 3", "Order 4"]
    assert story.why_not(0).endswith("The budget of 22 characters has no room for it.")


def test_a_recursed_entry_displaces_only_a_lower_order():
    entries = entry("a: weir", "otter"), entry("Direct.", "otter")
    assert Story(*entries, entry("Recurse", "weir"), budget=14).texts("otter") == ["Direct.", "a: weir"]
    assert Story(*entries, entry("Recurse", "weir", order=101), budget=14).texts("otter") == ["a: weir", "Recurse"]


def test_the_budget_counts_expanded_text_and_passes_over_what_could_never_fit():
    entries = always("x" * 11, order=3), always("{{user}}{{// a long remark}}", order=2), always("y" * 9, order=1)
    assert Story(*entries, always("Free" * 9, ignoreBudget=True, order=0), budget=10).texts("Hi") == ["Free" * 9, "Tam"]


def test_an_entry_that_had_no_room_starts_no_timer():
    story = Story(entry("Sticky", "x", sticky=9), entry("Higher", "y", order=200), budget=6)
    assert story.turns("x y", ".") == [["Higher"], []]


def test_in_a_small_window_entries_give_way_as_they_do_to_the_budget():
    parts = Story(always("Always", order=1), entry("Lowest", "x", order=2), entry("Higher", "x", order=3)).parts("x")
    kept = giving_way(parts, size_of_parts(parts) - 1, 0)
    assert [part.text for part in kept if part.place] == ["Always", "Higher"]
