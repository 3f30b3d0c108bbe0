from collections import Counter

import pytest

from tests.harness.clients import ok
from tests.harness.faults import SETTINGS, kills, write_through
from tests.harness.forking import ForkingDeployment
from tests.harness.snapshots import command, wipe_and_restore
from tests.harness.writers import audit, compare, tracked


@pytest.mark.long
def test_every_acknowledged_write_outlives_sigkill_exactly_once(tmp_path):
    with ForkingDeployment(tmp_path, **SETTINGS) as deployment:
        writers = write_through(kills(deployment, 12), deployment, users=4)
        assert all(writer.failed_attempts for writer in writers)
        assert audit(writers) == []

        command(deployment, "snapshot")
        wipe_and_restore(deployment)
        assert audit(writers) == []

        # The audit does notice.
        chat, name = writers[2].chat, writers[2].name
        ok(chat.delete(f"/messages/{chat.all('/messages', 'messages')[0]['id']}"))
        chat.call("delta_stat", name=tracked(name), delta=1, reason=f"{name} #0")
        assert Counter(finding.kind for finding in audit(writers)) == {"lost": 1, "torn": 1, "doubled": 1}


@pytest.mark.parametrize(
    ("trace", "kinds"),
    [
        ("ab", []),
        ("uab", []),
        ("a", ["lost"]),
        ("aba", ["doubled"]),
        ("abuu", ["doubled"]),
        ("ba", ["reordered"]),
        ("anb", ["wrongly_denied"]),
    ],
)
def test_the_audit_holds_a_trace_against_the_answers(trace, kinds):
    outcomes = {"a": "acknowledged", "u": "unknown", "n": "not_applied", "b": "acknowledged"}
    assert [finding.kind for finding in compare("the messages", list(trace), outcomes)] == kinds
