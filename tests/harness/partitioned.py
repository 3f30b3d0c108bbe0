from itertools import chain

import redis
from redis.crc import key_slot

from storystate.storage.keys import place_of
from storystate.storage.redis.cluster import FIRST_KEY, KEYS_OF, TAGS


class PartitionedRedis(redis.Redis):
    """Lets a test look into a cluster as into one Redis: keys have no tags, and a spread key's parts are joined."""

    def __init__(self, url):
        super().__init__()
        self._seed = redis.Redis.from_url(url.replace("+cluster", "").partition(",")[0])
        self._nodes = {}

    def execute_command(self, name, *arguments, **options):
        if name.startswith(("ACL", "CONFIG", "PING")):
            return all(node.execute_command(name, *arguments) for node in set(self._primaries().values()))
        command = [*name.split(), *arguments]
        places = KEYS_OF.get(command[0], FIRST_KEY)
        names = [key.decode() if isinstance(key, bytes) else key for key in command[places]]
        place, primaries, parts = place_of(names[0]), self._primaries(), []
        for tag in TAGS if place is None else [TAGS[place % len(TAGS)]]:
            command[places] = [f"{{{tag}}}{key}" for key in names]
            parts.append(primaries[tag].execute_command(name, *command[len(name.split()) :], **options))
        return _joined(parts)

    def scan_iter(self, match="*", count=None, **options):
        found = (node.scan_iter("{*}" + match, count, **options) for node in set(self._primaries().values()))
        return iter({key.partition(b"}")[2] for key in chain(*found)})

    def keys(self, pattern="*"):
        return list(self.scan_iter(pattern, count=10_000))

    def close(self):
        for node in (self._seed, *self._nodes.values()):
            node.close()

    def _primaries(self):
        found = {}
        for first, last, (host, port, *_), *_ in self._seed.execute_command("CLUSTER", "SLOTS"):
            if port not in self._nodes:
                self._nodes[port] = redis.Redis(host.decode(), port)
            found |= {tag: self._nodes[port] for tag in TAGS if first <= key_slot(b"%d" % tag) <= last}
        return found


def _joined(parts):
    present = [part for part in parts if part]
    if len(present) < 2:
        return (present or parts)[0]
    if isinstance(present[0], list):
        return list(chain(*present))
    return sum(map(int, present))
