import subprocess
from collections import Counter

import pytest
from redis.crc import REDIS_CLUSTER_HASH_SLOTS, key_slot

from storystate.settings import StartupError
from storystate.storage.redis.cluster import TAGS
from storystate.storage.redis.pools import ClusterPools
from tests.harness.clients import STATS, Operator
from tests.harness.processes import PATIENCE, STORYSTATE, Deployment, RedisServer, environment, free_port


def refusal_of(url, folder):
    settings = environment(redis_url=url, data_dir=folder)
    done = subprocess.run([STORYSTATE, "worker"], env=settings, capture_output=True, text=True, timeout=PATIENCE)
    assert done.returncode == 1
    assert "Traceback" not in done.stderr
    return done.stderr


@pytest.mark.parametrize("primaries", [2, 3, 4, 6, 8, 12, 24])
def test_equal_ranges_of_slots_hold_equal_numbers_of_partitions(primaries):
    held = Counter(key_slot(b"%d" % tag) * primaries // REDIS_CLUSTER_HASH_SLOTS for tag in TAGS)
    assert list(held.values()) == [len(TAGS) // primaries] * primaries


def test_a_url_gives_its_login_and_options_to_every_node():
    pools = ClusterPools("rediss+cluster://ann:p%40ss@one:7000,[::1],two/0?ssl_check_hostname=false")
    assert pools.seeds == [("one", 7000), ("::1", 6379), ("two", 6379)]
    options = pools.to(("::1", 7001)).connection_kwargs
    names = ("host", "port", "username", "password", "ssl_check_hostname")
    assert [options[name] for name in names] == ["::1", 7001, "ann", "p@ss", False]


@pytest.mark.parametrize("rest", ["", "one:7000,", "one:7000/3", ":secret@one:port"])
def test_a_bad_url_is_refused_without_being_quoted(rest):
    with pytest.raises(StartupError, match="STORYSTATE_REDIS_URL") as refusal:
        ClusterPools(f"redis+cluster://{rest}")
    assert "secret" not in str(refusal.value)


@pytest.mark.long
def test_a_node_of_a_cluster_is_not_taken_for_a_single_redis(cluster, tmp_path):
    assert "Begin it with redis+cluster://" in refusal_of(cluster.primaries[0].url, tmp_path)


@pytest.mark.long
def test_a_single_redis_is_not_taken_for_a_cluster(tmp_path):
    with RedisServer(tmp_path / "redis") as server:
        assert "in no cluster" in refusal_of(server.url.replace("redis:", "redis+cluster:"), tmp_path)


@pytest.mark.long
def test_one_address_that_answers_is_enough(cluster, tmp_path):
    url = f"redis+cluster://127.0.0.1:{free_port()},127.0.0.1:{cluster.nodes[-1].port}"
    with Deployment(tmp_path, url) as deployment:
        chat = Operator(deployment.url).tenant().chat(STATS)
        chat.call("set_stat", name="gold", value=3)
        assert chat.stat("gold") == 3
