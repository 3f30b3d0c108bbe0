import asyncio
from fnmatch import fnmatchcase
from unittest.mock import patch

import pytest
from hypothesis import given
from hypothesis import strategies as st

from storystate.contracts.limits import Limits
from storystate.storage.keys import Shelf
from storystate.storage.state import agent_files
from storystate.storage.state.agent_files import AgentFiles, FilesFull
from storystate.storage.state.cells import Cells
from storystate_workers.files.globs import matcher

CONTENTS = st.text("a竜🐉\n", max_size=12).map(str.encode) | st.binary(max_size=12)
EDITS = st.tuples(st.sampled_from(["write", "append", "splice", "delete"]), st.sampled_from(["a", "a#0"]), CONTENTS)


def new_files(**limits):
    return AgentFiles(Cells(None, Shelf("owner", "state"), 0, None), "agent", Limits(**limits))


@given(st.lists(EDITS, max_size=15), st.randoms(use_true_random=False))
def test_chunked_files_hold_what_plain_ones_would(edits, random):
    async def check():
        files, plain = new_files(), {}
        for kind, path, content in edits:
            before, fingerprint, old = dict(plain), await files.fingerprint(), plain.get(path, b"")
            if kind == "delete":
                await files.delete(path)
                plain.pop(path, None)
            elif kind != "splice":
                await getattr(files, kind)(path, content)
                plain[path] = content if kind == "write" else old + content
            elif old:
                start, end = sorted(random.sample(range(len(old) + 1), 2))
                await files.splice(path, start, end, content)
                plain[path] = old[:start] + content + old[end:]
            assert {entry.path: await files.read(entry.path) for entry in await files.entries()} == plain
            assert [entry.size for entry in await files.entries()] == [len(plain[name]) for name in sorted(plain)]
            assert plain == before or await files.fingerprint() != fingerprint

    with patch.object(agent_files, "CHUNK_BYTES", 5):
        asyncio.run(check())


def test_the_number_of_files_and_the_bytes_written_in_one_call_are_limited():
    async def make_files(files):
        for number in range(10_001):
            await files.write(str(number), b"")

    async def rewrite(files):
        for letter in b"ab" * 10:
            await files.write("large", bytes([letter]) * (8 << 20))

    with pytest.raises(FilesFull, match="10,000 files"):
        asyncio.run(make_files(new_files()))
    with pytest.raises(FilesFull, match="one call may write"):
        asyncio.run(rewrite(new_files()))


def matches_by_definition(pattern, path):
    if not pattern:
        return not path
    if pattern[0] == "**":
        return any(matches_by_definition(pattern[1:], path[skipped:]) for skipped in range(len(path) + 1))
    return bool(path) and fnmatchcase(path[0], pattern[0]) and matches_by_definition(pattern[1:], path[1:])


@given(
    st.lists(st.sampled_from(["**", "*", "a", "b", "a*", "*a*b", "a**b"]), min_size=1, max_size=5),
    st.lists(st.lists(st.sampled_from(["a", "b", "ab", "aab"]), min_size=1, max_size=5), min_size=20, max_size=20),
)
def test_globs_match_by_their_definition(pattern, paths):
    for path in paths:
        assert matcher("/".join(pattern))("/".join(path)) == matches_by_definition(pattern, path)


def test_no_glob_backtracks_for_ever():
    assert not matcher("*a" * 200 + "*b")("a" * 1000)
    assert not matcher("**/a/" * 100 + "b")("a/" * 500 + "c")
