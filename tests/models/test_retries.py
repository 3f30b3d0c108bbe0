import time
from email.utils import formatdate

import pytest

from storystate.models.retries import asked_wait, wait_before_retry


@pytest.mark.parametrize(
    ("headers", "seconds"),
    [
        ({"retry-after": "7"}, 7),
        ({"retry-after": "7", "retry-after-ms": "250"}, 0.25),
        ({"retry-after": "Thu, 01 Jan 1998 00:00:00 GMT"}, 0),
        ({"retry-after": "soon"}, None),
        ({"x-ratelimit-remaining-tokens": "0", "x-ratelimit-reset-tokens": "6m1.5s"}, 361.5),
        ({"x-ratelimit-remaining-tokens": "9", "x-ratelimit-reset-tokens": "6m"}, None),
    ],
)
def test_the_wait_is_read_from_the_headers(headers, seconds):
    assert asked_wait(headers) == seconds


def test_a_time_to_come_back_at_is_a_wait():
    later = time.time() + 3600
    for text in (formatdate(later, usegmt=True), str(int(later)), str(int(later * 1000))):
        wait = asked_wait({"x-ratelimit-remaining-requests": "0", "x-ratelimit-reset-requests": text})
        assert wait == pytest.approx(3600, abs=120)


def test_without_a_header_the_wait_grows():
    assert 0 < wait_before_retry(503, {}, 0) < wait_before_retry(503, {}, 1)
    assert wait_before_retry(400, {}, 0) is None


def test_a_long_wait_is_left_to_the_client():
    assert [wait_before_retry(429, {"retry-after": seconds}, 0) for seconds in ("20", "21")] == [20, None]
