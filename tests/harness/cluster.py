from contextlib import ExitStack, suppress

import redis

from tests.harness.processes import RedisServer, free_port, wait_until

SLOTS = 16384


class ClusterNode(RedisServer):
    def __init__(self, folder, *options, program=None):
        self.bus_port = free_port()
        clustered = ["--cluster-enabled", "yes", "--cluster-port", str(self.bus_port), "--cluster-node-timeout", "3000"]
        prompt = ["--cluster-require-full-coverage", "no", "--repl-diskless-sync-delay", "0"]
        fixed = ["--cluster-allow-replica-migration", "no", "--cluster-replica-validity-factor", "0"]
        super().__init__(folder, *clustered, *prompt, *fixed, *options, program=program)
        self.id = self.ask("CLUSTER", "MYID")


class RedisCluster:
    """Real primaries, each with its replicas. `program` is the server's path, if it is not the usual one."""

    def __init__(self, folder, *options, primaries=3, replicas=1, program=None):
        with ExitStack() as stack:
            self.nodes = []
            for number in range(primaries * (1 + replicas)):
                self.nodes.append(ClusterNode(folder / f"node-{number}", *options, program=program))
                stack.callback(self.nodes[-1].kill)
            self.url = "redis+cluster://" + ",".join(f"127.0.0.1:{node.port}" for node in self.nodes[:primaries])
            self._form(primaries)
            self._stack = stack.pop_all()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop()

    def stop(self):
        self._stack.close()

    @property
    def primaries(self):
        return [node for node in self.nodes if node.is_running and node.ask("ROLE")[0] == "master"]

    def replicas_of(self, primary):
        running = (node for node in self.nodes if node.is_running)
        return [node for node in running if node.ask("ROLE")[:3] == ["slave", "127.0.0.1", primary.port]]

    def primary_of(self, slot):
        ranges = next(node for node in self.nodes if node.is_running).ask("CLUSTER", "SLOTS")
        port = next(server[1] for first, last, server, *_ in ranges if first <= slot <= last)
        return next(node for node in self.nodes if node.port == port)

    def wait_until_whole(self):
        wait_until(self._is_whole, "the cluster to be whole")

    def fail_over(self, primary):
        """As planned, so the primary stays and becomes a replica."""
        replica = self.replicas_of(primary)[0]
        replica.ask("CLUSTER", "FAILOVER")
        wait_until(lambda: replica.ask("ROLE")[0] == "master", "the replica to take over")
        self.wait_until_whole()

    def kill(self, primary):
        """It is started again once its replica has taken over."""
        replicas = self.replicas_of(primary)
        primary.kill()
        wait_until(lambda: any(node.ask("ROLE")[0] == "master" for node in replicas), "a replica to take over")
        primary.start()
        wait_until(lambda: primary.ask("ROLE")[0] == "slave", "the old primary to follow")
        self.wait_until_whole()

    def move(self, slot, target, keys_at_once=10, meanwhile=lambda: None):
        """Key by key, as `redis-cli --cluster reshard` does. `meanwhile` is called after each step."""
        source = self.primary_of(slot)
        target.ask("CLUSTER", "SETSLOT", slot, "IMPORTING", source.id)
        source.ask("CLUSTER", "SETSLOT", slot, "MIGRATING", target.id)
        with redis.Redis.from_url(source.url) as client:
            while names := source.ask("CLUSTER", "GETKEYSINSLOT", slot, keys_at_once):
                client.migrate("127.0.0.1", target.port, names, 0, 30_000)
                meanwhile()
        for node in dict.fromkeys([target, source, *self.primaries]):
            node.ask("CLUSTER", "SETSLOT", slot, "NODE", target.id)

    def move_whole(self, slot, target):
        """In the background, as Valkey 9 can."""
        self.primary_of(slot).ask("CLUSTER", "MIGRATESLOTS", "SLOTSRANGE", slot, slot, "NODE", target.id)
        wait_until(lambda: self.primary_of(slot) is target, "the slot to move")

    def _form(self, primaries):
        for number, node in enumerate(self.nodes[:primaries]):
            first, end = (SLOTS * each // primaries for each in (number, number + 1))
            node.ask("CLUSTER", "ADDSLOTSRANGE", first, end - 1)
            node.ask("CLUSTER", "SET-CONFIG-EPOCH", number + 1)
        for number, node in enumerate(self.nodes):
            for other in self.nodes[:number]:
                node.ask("CLUSTER", "MEET", "127.0.0.1", other.port, other.bus_port)
        for number, node in enumerate(self.nodes[primaries:]):
            primary = self.nodes[number % primaries]
            wait_until(
                lambda node=node, primary=primary: primary.id in node.ask("CLUSTER", "NODES"), "the nodes to meet"
            )
            node.ask("CLUSTER", "REPLICATE", primary.id)
        self.wait_until_whole()

    def _is_whole(self):
        with suppress(redis.RedisError):
            roles = [node.ask("ROLE") for node in self.nodes]
            followers = sum(role[0] == "slave" for role in roles)
            return all(role[0] == "master" or role[3] == "connected" for role in roles) and all(
                f"cluster_slots_ok:{SLOTS}" in (facts := node.ask("CLUSTER", "INFO"))
                and "cluster_state:ok" in facts
                and node.ask("CLUSTER", "NODES").count("slave") == followers
                for node in self.nodes
            )
