import pytest

from benchmarks import memory

# Each takes megabytes, beside which Redis's own comings and goings are small.
WAYS = [
    "Messages of one letter, and a fork",
    "Memories of one letter, in forks without a journal",
    "The same under the longest names",
    "Kept answers to 128 reads of 15 KB",
]


@pytest.mark.long
def test_what_the_limits_count_is_near_what_redis_takes():
    results = memory.run(quick=False, ways=WAYS)
    assert [each for each in results if not 1 / memory.FACTOR < each.value < memory.FACTOR] == []
