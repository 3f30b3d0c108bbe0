"""The Redis keys and channels of the core. Names chosen by users enter a key only as a digest."""

from functools import lru_cache
from hashlib import blake2b

FORMAT = "ss:format"
TENANTS = "ss:tenants"
MONITOR_KEYS = "ss:monitor-keys"
ACCESS_CHANNEL = "ss:access"

# Jobs that may run, scored by when they are due, as arq keeps them.
QUEUE = "ss:q:due"
LISTENERS = "ss:q:listeners"
ENDINGS = "ss:q:endings"
JOBS = "ss:q:jobs"
WORKERS = "ss:q:workers"
JOB_PREFIX = "ss:q:job:"

# Agendas. Each is also the channel on which work that is due at once is announced.
OPEN_RUNS = "ss:runs:due"
OPEN_DRAFTS = "ss:chat:drafts"

# The roots that have changed since their last snapshot, scored by when they first did.
UNSAVED = "ss:snap:unsaved"
# Pairs this data set with one snapshot folder.
ORIGIN = "ss:snap:origin"
GENERATION = "ss:snap:generation"
# Names the snapshots that a restore read, from its start until this data set is next saved.
RESTORED_FROM = "ss:snap:restored-from"
SNAPSHOT_FAILURE = "ss:snap:failure"
# Deletions whose data the append-only file still holds, and the lease of the worker that is rewriting it.
ERASED = "ss:aof:erased"
REWRITING = "ss:aof:rewriting"


def digest(*names: str) -> str:
    return blake2b("\0".join(names).encode(), digest_size=16).hexdigest()


def tenant(tenant_id: str) -> str:
    return f"ss:tenant:{digest(tenant_id)}"


def api_key(key_id: str) -> str:
    return f"ss:key:{digest(key_id)}"


def answer_channel(process: str) -> str:
    return f"ss:replies:{process}"


def bell(worker: str) -> str:
    return f"ss:q:bell:{worker}"


def leases(agenda: str) -> str:
    """The items of an agenda that workers are tending."""
    return f"ss:q:leases:{digest(agenda)}"


def lane(owner: str) -> str:
    """The jobs that wait to write to one conversation or character."""
    return f"{owner}:lane"


def kept_answers(owner: str) -> str:
    return f"{owner}:replies"


def kept_answer(owner: str, name: str) -> str:
    return f"{owner}:reply:{name}"


def unsaved(owner: str) -> str:
    """The fields of an owner's hashes that have changed since its last snapshot."""
    return f"{owner}:unsaved"


class Shelf:
    """Ordered collections of cells: a hash holds the values and a sorted set their order."""

    def __init__(self, owner: str, name: str) -> None:
        self.owner = owner
        self.name = name
        self.values = f"{owner}:{name}"
        self.order = f"{owner}:{name}:order"


class ConversationKeys:
    def __init__(self, root: str) -> None:
        self.root = root
        self.state = Shelf(root, "state")
        self.records = Shelf(root, "records")
        self.journal = f"{root}:journal"
        # Also the channel on which new events are announced.
        self.events = f"{root}:events"
        # Keys are bound to an id, so they may be older than the conversation and outlive it.
        self.api_keys = f"{root}:keys"

    def all(self) -> list[str]:
        shelves = [key for shelf in (self.state, self.records) for key in (shelf.values, shelf.order)]
        return [self.root, *shelves, self.journal, self.events]


class CharacterKeys:
    def __init__(self, root: str) -> None:
        self.root = root
        self.blobs = f"{root}:blobs"
        self.conversations = f"{root}:conversations"
        self.users = f"{root}:users"


class UserKeys:
    def __init__(self, root: str) -> None:
        self.conversations = f"{root}:conversations"
        self.characters = f"{root}:characters"
        self.api_keys = f"{root}:keys"


@lru_cache(maxsize=1024)
def _conversation_keys(namespace_root: str, conversation_id: str) -> ConversationKeys:
    return ConversationKeys(f"{namespace_root}:c:{digest(conversation_id)}")


class Namespace:
    """One tenant's keys. The name is random, so a tenant made again under an old id inherits nothing."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.root = f"ss:t:{name}"

    @property
    def usage(self) -> str:
        return f"{self.root}:usage"

    @property
    def api_keys(self) -> str:
        return f"{self.root}:keys"

    @property
    def characters(self) -> str:
        return f"{self.root}:characters"

    @property
    def conversations(self) -> str:
        return f"{self.root}:conversations"

    @property
    def job_counts(self) -> str:
        return f"{self.root}:jobs"

    def character(self, character_id: str) -> CharacterKeys:
        return CharacterKeys(f"{self.root}:ch:{digest(character_id)}")

    def conversation(self, conversation_id: str) -> ConversationKeys:
        return _conversation_keys(self.root, conversation_id)

    def user(self, user: str) -> UserKeys:
        return UserKeys(f"{self.root}:u:{digest(user)}")

    def shared(self, character_id: str, user: str) -> Shelf:
        """The stores that all of one user's conversations with a character share."""
        return Shelf(f"{self.root}:s:{digest(character_id, user)}", "state")
