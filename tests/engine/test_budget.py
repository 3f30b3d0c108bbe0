from hypothesis import given
from hypothesis import strategies as st

from storystate_workers.engine.budget import Block, fit, join

items = st.lists(st.integers(1, 120).map(lambda length: "x" * length), max_size=30)
blocks = st.builds(Block, st.just("## Heading"), items, st.integers(0, 2000), st.sampled_from(["", "Ask for them."]))


@given(st.lists(blocks | items.map("\n".join).map(Block.of_text), max_size=5), st.integers(0, 2500))
def test_the_context_never_passes_its_budget_and_every_item_is_shown_whole_or_counted(given_blocks, budget):
    fitted = fit(given_blocks, budget)
    assert len(join(fitted)) <= budget
    for block, part in zip(given_blocks, fitted, strict=True):
        shown = [line for line in part.text.split("\n") if line.startswith("x")]
        assert set(shown) <= set(block.items)
        if any(block.items):
            assert len(shown) + part.omitted == len(block.items) + block.unread
