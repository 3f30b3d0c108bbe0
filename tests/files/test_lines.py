import re
import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st

from storystate_workers.files import lines
from storystate_workers.sandboxes.limits import HostError


@given(
    st.lists(st.sampled_from(["a", "竜", "\n", "\r\n", "\r", "\u2028"]), max_size=30).map("".join),
    st.integers(1, 8),
    st.none() | st.integers(0, 8) | st.just(2**63),
)
def test_a_range_is_a_slice_of_the_lines(text, start, more):
    end = None if more is None else start + more
    every = re.split(r"\r?\n", text)
    chosen = (every if every[-1] else every[:-1])[start - 1 : end]
    assert lines.select(text, start, end) == "\n".join(chosen)
    width = len(str(start + len(chosen) - 1))
    expected = [f"{str(start + index).rjust(width)}| {line}" for index, line in enumerate(chosen)]
    assert lines.numbered(text, start, end) == "\n".join(expected)


def test_a_file_of_many_short_lines_is_never_split_whole():
    text = "ab\n" * 1_500_000
    tracemalloc.start()
    try:
        assert lines.select(text, 1_500_000, None) == "ab"
        with pytest.raises(HostError, match="1,000,000 lines"):
            lines.numbered(text, 1, None)
        assert tracemalloc.get_traced_memory()[1] < 4 * len(text)
    finally:
        tracemalloc.stop()
