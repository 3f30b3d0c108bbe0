"""Redis over TLS, and through Sentinel with a real failover."""

import asyncio
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress

import psutil
import pytest
import redis

from storystate.errors import Unavailable
from storystate.settings import StartupError
from storystate.storage.redis.database import Database
from tests.harness.clients import STATS, Operator, ok, tool_call
from tests.harness.processes import Deployment, RedisServer, free_port, wait_until
from tests.harness.sentinel import Sentinel


@pytest.fixture
def running():
    """Takes a process, and kills it after the test."""
    with ExitStack() as stack:
        yield stack.enter_context


def ask(port, *command):
    with suppress(redis.ConnectionError), redis.Redis("127.0.0.1", port) as client:
        return client.execute_command(*command)


def sockets():
    return {connection.laddr for connection in psutil.Process().net_connections("tcp")}


def answers(url):
    async def ping():
        before, database = sockets(), Database(url)
        try:
            return await database.call("PING") == b"PONG"
        except Unavailable:
            return False
        finally:
            await database.close()
            # TLS goes on closing in the background, which needs the loop.
            await asyncio.to_thread(wait_until, lambda: sockets() <= before, "the connections to close")

    return asyncio.run(ping())


def test_tls_checks_the_certificate_and_its_name_also_through_sentinel(tmp_path, running):
    certificate, key, port, sentinel_port = tmp_path / "redis.crt", tmp_path / "redis.key", free_port(), free_port()
    request = "openssl req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -subj /CN=redis"
    names = ["-addext", "subjectAltName=IP:127.0.0.1"]
    subprocess.run([*request.split(), *names, "-keyout", key, "-out", certificate], check=True, capture_output=True)
    tls = {"tls-cert-file": certificate, "tls-key-file": key, "tls-ca-cert-file": certificate, "tls-auth-clients": "no"}
    options = [str(part) for name, value in tls.items() for part in (f"--{name}", value)]
    server = running(RedisServer(tmp_path / "redis", "--tls-port", str(port), *options))
    ask(server.port, "CONFIG", "SET", "requirepass", "p@ss/word")
    lines = [f"{name} {value}" for name, value in tls.items()]
    lines += [f"tls-port {sentinel_port}", "tls-replication yes", "requirepass watch"]
    running(Sentinel(tmp_path / "sentinel", port, *lines, "sentinel auth-pass story p@ss/word"))

    password, trusting = ":p%40ss%2Fword", f"ssl_ca_certs={certificate}"
    assert answers(f"rediss://{password}@127.0.0.1:{port}?{trusting}")
    assert not answers(f"rediss://{password}@127.0.0.1:{port}")
    assert not answers(f"rediss://{password}@localhost:{port}?{trusting}")
    assert answers(f"rediss://{password}@localhost:{port}?{trusting}&ssl_check_hostname=false")
    through_sentinel = f"rediss+sentinel://{password}@127.0.0.1:{sentinel_port}/story/2?{trusting}"
    wait_until(lambda: answers(f"{through_sentinel}&sentinel_password=watch"), "Sentinel to start")
    assert not answers(through_sentinel)


@pytest.mark.long
def test_a_failover_keeps_what_was_replicated_once_and_loses_what_was_not(tmp_path, running):
    master = running(RedisServer(tmp_path / "master", "--repl-diskless-sync-delay", "0"))
    replica = running(RedisServer(tmp_path / "replica", "--replicaof", "127.0.0.1", str(master.port)))
    wait_until(lambda: ask(replica.port, "INFO")["master_link_status"] == "up", "the replica")
    # The first sentinel in the URL is one that has died.
    absent = running(Sentinel(tmp_path / "absent", master.port))
    absent.kill()
    sentinel = running(Sentinel(tmp_path / "sentinel", master.port))
    url = f"redis+sentinel://127.0.0.1:{absent.port},127.0.0.1:{sentinel.port}/story"

    with Deployment(tmp_path, master.url, apis=0, workers=0) as deployment:
        deployment.add_api(redis_url=url)
        deployment.add_worker(redis_url=url)
        deployment.wait_until_ready()
        chat = Operator(deployment.url).tenant().chat(STATS)
        chat.call("set_stat", name="gold", value=0)
        call = tool_call("delta_stat", name="gold", delta=1)

        def earn(key):
            def sent():
                answer = chat.post("/tool-calls", {"tool_calls": [call]}, headers={"Idempotency-Key": key})
                assert answer.status_code in (200, 503, 504), answer.text
                return answer.is_success and ok(answer)

            return wait_until(sent, "the service to come back")

        replicated = [earn(f"before-{n}") for n in range(5)]
        written = ask(master.port, "INFO")["master_repl_offset"]
        wait_until(lambda: ask(replica.port, "INFO")["slave_repl_offset"] >= written, "replication")

        # With a password that the master does not want, the replica cannot come back, as in a partition.
        ask(replica.port, "CONFIG", "SET", "masterauth", "cut-off")
        ask(master.port, "CLIENT", "KILL", "TYPE", "replica")
        earn("never-replicated")
        assert chat.stat("gold") == 6

        master.kill()
        # Set only now, so that a slow machine does not look like a dead master.
        ask(sentinel.port, "SENTINEL", "SET", "story", "down-after-milliseconds", 1000)
        with ThreadPoolExecutor() as threads:
            list(threads.map(earn, [f"during-{n}" for n in range(4)]))
        assert ask(replica.port, "INFO")["role"] == "master"
        assert [earn(f"before-{n}") for n in range(5)] == replicated
        assert chat.stat("gold") == 5 + 4
        earn("never-replicated")
        assert chat.stat("gold") == 10


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("localhost:6379", "must begin with"),
        ("redis://:hunter2/x@host", "Percent-encode"),
        ("redis://host?ssl_ca_certs=ca.crt", "ssl_ca_certs"),
        ("redis+sentinel://:hunter2@a:26379,b:26379", "MASTER_NAME"),
        ("redis+sentinel://a,/story", "MASTER_NAME"),
        ("redis+sentinel://a:port/story", "bad host, port"),
    ],
)
def test_a_wrong_url_is_explained_without_its_password(url, cause):
    with pytest.raises(StartupError, match=cause) as refusal:
        Database(url)
    assert "hunter2" not in str(refusal.value)
