import pytest

from tests.harness.clients import Operator, ok
from tests.harness.faults import SETTINGS, audit, write_through_kills
from tests.harness.processes import Deployment
from tests.harness.snapshots import command, wipe


@pytest.mark.long
def test_every_acknowledged_write_outlives_sigkill_exactly_once(tmp_path):
    with Deployment(tmp_path, **SETTINGS) as deployment:
        writers = write_through_kills(deployment, Operator(deployment.url).tenant(), kills=3, clients=6)
        assert all(writer.failed_attempts for writer in writers)
        assert audit(writers) == {}

        command(deployment, "snapshot")
        wipe(deployment)
        command(deployment, "restore")
        assert audit(writers) == {}

        # The audit does notice.
        chat = writers[1].chat
        ok(chat.delete(f"/messages/{chat.all('/messages', 'messages')[0]['id']}"))
        chat.call("delta_stat", name="count", delta=1)
        assert audit(writers) == {"lost": 1, "repeated": 1}
