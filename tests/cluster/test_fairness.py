"""The tests of fairness whose work lies in many partitions when their deployment is on a cluster."""

import pytest

from tests.fairness.test_agendas import *  # noqa: F403

pytestmark = pytest.mark.long
