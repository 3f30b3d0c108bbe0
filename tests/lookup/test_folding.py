from hypothesis import given
from hypothesis import strategies as st

from storystate_workers.lookup.folding import BLOCK_CHARS, FoldedText, fold
from storystate_workers.lookup.terms import has_phrase

PIECES = [
    "a",
    "É",
    "e\u0301",
    "ß",
    "ﬁ",
    "İ",
    "…",
    " ",
    "\r\n",
    "\u00ad",
    "ｶﾞ",
    "竜",
    "😀",
    " " * 300,
    "ab " * 90,
    "竜\n" * 99,
]
texts = st.lists(st.sampled_from(PIECES), max_size=30).map("".join)


@given(texts, texts)
def test_a_match_is_located_in_the_original_whatever_surrounds_it(before, after):
    text = FoldedText(f"{before}Nadel\r\n  Straße{after}")
    ((start, end),) = text.find(fold("NADEL STRASSE"))
    assert (start, end) == (len(before), len(text.original) - len(after))


def test_a_phrase_is_found_across_a_gap_of_several_blocks():
    text = FoldedText(f"old{' ' * 5 * BLOCK_CHARS}mill")
    assert list(text.find("old mill")) == [(0, len(text.original))]


def test_a_phrase_counts_only_as_whole_words():
    assert [has_phrase(text, "ana") for text in ("ask ana, then", "a banana")] == [True, False]
