import json
from decimal import Decimal

import pytest

from storystate_workers.engine.arguments import parse_arguments


@pytest.mark.parametrize(
    ("wanted", "sent", "read"),
    [
        ({"type": "integer"}, " +3", 3),
        ({"type": "integer"}, 3.0, 3),
        ({"type": "number"}, "−0.5", Decimal("-0.5")),
        ({"type": "boolean"}, "True", True),
        ({"type": "array"}, '["a"]', ["a"]),
        ({"type": "string"}, 12, "12"),
        ({"type": "string", "enum": ["in_progress"]}, "In progress", "in_progress"),
        # These have no single meaning, so they go on to be refused as they are.
        ({"type": "number"}, "1,000", "1,000"),
        ({"type": "integer"}, 2.5, Decimal("2.5")),
        ({"type": "boolean"}, "1", "1"),
        ({"type": "array"}, "a, b", "a, b"),
        ({"type": ["string", "number"]}, "3", "3"),
    ],
)
def test_only_unambiguous_slips_are_mended(wanted, sent, read):
    (value,) = parse_arguments(json.dumps({"x": sent}), {"properties": {"x": wanted}}, 64).values()
    assert (value, type(value)) == (read, type(read))
