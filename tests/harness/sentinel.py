from contextlib import ExitStack, suppress

import redis

from storystate.local.redis_binary import redis_binary
from tests.harness.processes import Process, RedisServer, free_port, wait_until

NAME = "story"


class Sentinel(Process):
    """`lines` are added to its configuration."""

    def __init__(self, folder, primary_port, *lines, quorum=1, program=None):
        folder.mkdir(parents=True)
        self.port, config = free_port(), folder / "sentinel.conf"
        place = ["bind 127.0.0.1", f"port {self.port}", f"dir {folder}"]
        watch = [f"sentinel monitor {NAME} 127.0.0.1 {primary_port} {quorum}", f"sentinel failover-timeout {NAME} 3000"]
        config.write_text("\n".join([*place, *watch, *lines, ""]))
        super().__init__([program or redis_binary(), config, "--sentinel"], folder / "sentinel.log")

    def ask(self, command, *arguments):
        with redis.Redis("127.0.0.1", self.port, decode_responses=True) as client:
            return client.execute_command(f"SENTINEL {command}", NAME, *arguments)


class Sentinels:
    """A primary, its replicas and the sentinels that watch them. It is used as `RedisCluster` is."""

    def __init__(self, folder, replicas=1, sentinels=3, program=None):
        with ExitStack() as stack:
            self.nodes, self.sentinels = [], []
            for number in range(1 + replicas):
                place = folder / f"node-{number}"
                self.nodes.append(RedisServer(place, "--repl-diskless-sync-delay", "0", program=program))
                stack.callback(self.nodes[-1].kill)
            for replica in self.nodes[1:]:
                replica.ask("REPLICAOF", "127.0.0.1", self.nodes[0].port)
            # A sentinel looks for replicas at its start, and then only every ten seconds.
            wait_until(lambda: len(self.replicas_of(self.nodes[0])) == replicas, "the replicas")
            watching = self.nodes[0].port, f"sentinel down-after-milliseconds {NAME} 2000"
            for number in range(sentinels):
                place = folder / f"sentinel-{number}"
                self.sentinels.append(Sentinel(place, *watching, quorum=sentinels // 2 + 1, program=program))
                stack.callback(self.sentinels[-1].kill)
            self.url = f"redis+sentinel://{','.join(f'127.0.0.1:{each.port}' for each in self.sentinels)}/{NAME}"
            self.wait_until_whole()
            self._stack = stack.pop_all()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._stack.close()

    @property
    def primaries(self):
        port = self.sentinels[0].ask("MASTER")["port"]
        return [node for node in self.nodes if node.port == port]

    def replicas_of(self, primary):
        linked = ["slave", "127.0.0.1", primary.port, "connected"]
        return [node for node in self.nodes if node.is_running and node.ask("ROLE")[:4] == linked]

    def wait_until_whole(self):
        wait_until(self._is_whole, "the sentinels to agree on a primary and its replicas")

    def switch(self, primary):
        """Until the sentinels announce another. For some ten seconds more, the old one still takes writes."""

        def has_switched():
            # It is refused while one is under way, and while the sentinel knows too little of the replicas.
            with suppress(redis.ResponseError):
                if self.primaries == [primary]:
                    self.sentinels[0].ask("FAILOVER")
            return self.primaries != [primary]

        wait_until(has_switched, "a replica to take over")

    def fail_over(self, primary):
        """As planned, so the primary stays and becomes a replica."""
        self.switch(primary)
        self.wait_until_whole()

    def kill(self, primary):
        """It is started again once another has taken over."""
        primary.kill()
        wait_until(lambda: self.primaries != [primary], "a replica to take over")
        primary.start()
        # The sentinels would do so too, after some ten seconds.
        primary.ask("REPLICAOF", "127.0.0.1", self.primaries[0].port)
        self.wait_until_whole()

    def _is_whole(self):
        with suppress(redis.RedisError):
            (primary,) = self.primaries
            agreed = {"port": primary.port, "flags": "master", "num-other-sentinels": len(self.sentinels) - 1}
            return len(self.replicas_of(primary)) == len(self.nodes) - 1 and all(
                agreed.items() <= sentinel.ask("MASTER").items()
                and [replica["flags"] for replica in sentinel.ask("SLAVES")] == ["slave"] * (len(self.nodes) - 1)
                for sentinel in self.sentinels
            )
