"""A document that is read in pieces gives what it gives when it is read whole, wherever the cuts fall."""

import json

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from storystate import exact_json
from storystate.json_pieces import Piece, Tree, spans

texts = st.text('[]{},:"\\ué😀 ', max_size=6)
documents = st.recursive(
    st.none() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | texts,
    lambda inner: st.lists(inner, max_size=5) | st.dictionaries(texts, inner, max_size=5),
    max_leaves=20,
)
sizes = st.integers(2, 30)


def pieces(content, size, max_depth=64):
    return [Piece.read(content, span) for span in spans(content, max_depth, size) if span]


def built(content, size):
    tree = Tree()
    for piece in pieces(content, size):
        tree.add(piece)
    return tree.value


@given(documents, sizes, st.sampled_from([None, 1]))
def test_the_pieces_give_the_documents_value_and_its_text(document, size, indent):
    content = json.dumps(document, indent=indent).encode()
    whole = exact_json.decode(content)
    assert exact_json.encode(built(content, size)) == exact_json.encode(whole)
    assert b"".join(piece.text() for piece in pieces(content, size)) == exact_json.encode(whole)


@given(documents, sizes, st.integers(0, 200), st.sampled_from([b"", b",", b"]", b"}", b"[", b"{", b'"', b"\\", b":"]))
@example([[1, 2], [3, 4]], 3, 7, b"]")
def test_a_damaged_document_is_refused_exactly_if_it_is_refused_whole(document, size, at, put):
    content = json.dumps([document, document]).encode()
    at %= len(content)
    content = content[:at] + put + content[at + 1 :]
    try:
        whole = exact_json.decode(content)
    except exact_json.BadJson:
        with pytest.raises(exact_json.BadJson):
            built(content, size)
    else:
        assert built(content, size) == whole


@pytest.mark.parametrize("size", range(2, 40, 3))
def test_the_last_of_two_fields_with_one_name_holds(size):
    assert built(b'{"a":[1,2,3],"b":{"c":1,"d":2},"a":[4,5,{"e":6,"e":7}]}', size) == {
        "a": [4, 5, {"e": 7}],
        "b": {"c": 1, "d": 2},
    }


def test_a_fault_is_placed_in_the_whole_document():
    content = b'{"a":[%b?]}' % (b"1," * 100)
    with pytest.raises(exact_json.BadJson, match=rf"byte {content.index(b'?')}\)"):
        built(content, 16)


def test_depth_is_counted_across_pieces():
    content = b"[0," * 9 + b"0" + b"]" * 9
    assert pieces(content, 4, max_depth=9)
    with pytest.raises(exact_json.TooDeep):
        pieces(content, 4, max_depth=8)


@given(st.lists(st.sampled_from([rb"\ud83d", rb"\ude00", rb"\\", b"ud83d", b"a", b"\xed\xa0\xbd"])), sizes)
def test_mending_does_not_depend_on_where_a_stretch_ends(parts, size):
    content = b'"%b"' % b"".join(parts)
    mended = b"".join(exact_json.mended_stretches(content, size))
    assert mended == b"".join(exact_json.mended_stretches(content, len(content)))
    assert isinstance(exact_json.decode(mended), str)
