"""Every Redis key and channel, and where it lies. Names chosen by users enter a key only as a digest.

An owner is whatever has a record and a snapshot of its own, such as a conversation. Its root is that record's key.
"""

import re
from datetime import date
from functools import lru_cache
from hashlib import blake2b

PREFIX = "ss:"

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
OPEN_PASSES = "ss:chat:passes"
OPEN_SUMMARIES = "ss:chat:summaries"

# The roots that have changed since their last snapshot, scored by when they first did.
UNSAVED = "ss:snap:unsaved"
# The same for the kinds that the first release does not know. In its list, one would end each of its workers' rounds.
UNSAVED_LATER_KINDS = "ss:snap:unsaved-later"
UNSAVED_LISTS = (UNSAVED, UNSAVED_LATER_KINDS)
# Pairs this data set with one snapshot folder.
ORIGIN = "ss:snap:origin"
GENERATION = "ss:snap:generation"
# Names the snapshots that a restore read, from its start until this data set is next saved.
RESTORED_FROM = "ss:snap:restored-from"
SNAPSHOT_FAILURE = "ss:snap:failure"
# The roots of the conversations that are not archived, scored by when each was last written or woken.
AWAKE = "ss:archive:awake"
# Exists once the conversations that earlier releases stored are on that list too.
ENROLLED = "ss:snap:enrolled"
# How many conversations are archived.
ARCHIVED = "ss:archive:count"
# Deletions whose data the append-only file still holds, and the lease of the worker that is rewriting it.
ERASED = "ss:aof:erased"
REWRITING = "ss:aof:rewriting"

# Exists for a while after a worker has begun to drop old usage.
USAGE_SWEPT = "ss:limit:usage-swept"
# On a cluster: charges that are not in the tallies yet, and the lease of the worker that is adding them up.
DEFERRED_USAGE = "ss:usage:deferred"
USAGE_ADDED_UP = "ss:limit:usage-added-up"

# On a cluster, for transactions that span partitions: see redis/spanning.py.
PREPARED = "ss:tx:prepared"
COMMITTED = "ss:tx:committed"
NEVER_WRITTEN = "ss:never"

METRIC_TOTALS = "ss:metrics:totals"
PROCESSES = "ss:metrics:processes"
SANDBOX_CHANNEL = "ss:limit:sandboxes"

# The queue's scripts read a job's `counts` and `owner`, and find these keys by adding a suffix. Each suffix is a
# constant in every script, which costs a call nothing.
SCRIPT_CONSTANTS = {
    # After a tenant's job counts: its jobs that wait for a slot, and the size of the answers kept for it today.
    "BACKLOG_SUFFIX": ":backlog",
    "KEPT_BYTES_SUFFIX": ":kept",
    # After the same: the memory that all which expires takes, by the hour.
    "KEPT_MEMORY_SUFFIX": ":kept-memory",
    # After a tenant's root: what each of its owners weighs, and its counters.
    "WEIGHTS_SUFFIX": ":weights",
    "USAGE_SUFFIX": ":usage",
    # After an owner, or for the last a shelf: the keys that are weighed.
    **{f"{name.upper()}_SUFFIX": f":{name}" for name in ("state", "records", "journal", "events", "blobs", "rows")},
    "ORDER_SUFFIX": ":order",
    # After an owner: the index of its kept answers.
    "KEPT_ANSWERS_SUFFIX": ":replies",
    "PREPARED": PREPARED,
    "COMMITTED": COMMITTED,
    # Before a transaction's id: the commands that it has prepared.
    "COMMANDS_PREFIX": f"{PREPARED}:",
    # Before a transaction's id: it has been given up, and must not commit.
    "ABORTED_PREFIX": "ss:tx:aborted:",
}

_ROOT = re.compile(r"ss:(?:t:([0-9a-f]+):)?([a-z]+):([0-9a-f]+)")
# What stands for each kind of owner in its root.
_TAGS = {
    "tenants": "tenant",
    "keys": "key",
    "characters": "ch",
    "shared": "s",
    "conversations": "c",
    "signers": "sig",
    "limits": "lim",
    "tallies": "use",
}
# The kinds that the first release knows.
_OF_A_FIRST_KIND = re.compile(r"ss:(?:t:[0-9a-f]+:)?(?:tenant|key|ch|s|c):")
_KINDS = {tag: kind for kind, tag in _TAGS.items()}

_STAGEABLE = re.compile(r":(?:(?:state|records)(?::order)?|journal|blobs)$")


# Patterns for `place_of`. On a cluster the first lie in partition 0, and the second by their namespace.
_CENTRAL = re.compile(r"ss:(?:format|tenants|monitor-keys|metrics:|snap:(?!unsaved)|aof:rewriting|limit:usage-)")
_TENANTS_OWN = re.compile(r"ss:t:([0-9a-f]+):(?:keys|characters|signers|limited|erasing)$")
_DIGEST = re.compile(r"ss:(?!q:)(?:t:[0-9a-f]+:)?[a-z:-]+:([0-9a-f]{32})")
_LIST_OF_CONVERSATIONS = re.compile(r":recent$|:ch:[0-9a-f]+:(?:conversations|playing:.*)$")


@lru_cache(maxsize=4096)
def place_of(key: str) -> int | None:
    """A number that chooses the key's partition on a cluster. Keys with one digest, such as an owner's, share it.

    None if the key is spread: each partition then has its own, about the conversations that lie there. So a commit
    updates its lists, counters and queue in the same script, and waits on no key that all conversations share.
    """
    if _CENTRAL.match(key):
        return 0
    if _LIST_OF_CONVERSATIONS.search(key):
        return None
    found = _DIGEST.match(key) or _TENANTS_OWN.match(key)
    return int(found[1], 16) if found else None


def is_conversation(owner: str) -> bool:
    return ":c:" in owner


def is_character(owner: str) -> bool:
    return ":ch:" in owner


def digest(*names: str) -> str:
    return blake2b("\0".join(names).encode(), digest_size=16).hexdigest()


def owner_root(kind: str, namespace: str | None, name_digest: str) -> str:
    """The key of an owner's record. Its other keys begin with this one."""
    within = "" if namespace is None else f"t:{namespace}:"
    return f"ss:{within}{_TAGS[kind]}:{name_digest}"


def parts_of(key: str) -> tuple[str, str | None, str]:
    """What `owner_root` made this key from."""
    parts = _ROOT.fullmatch(key)
    assert parts, key
    return _KINDS[parts[2]], parts[1], parts[3]


def tenants_root(owner: str) -> str | None:
    """None for a tenant or an API key, whose name does not say whose it is."""
    return owner.rsplit(":", 2)[0] if owner.startswith("ss:t:") else None


def section(owner: str, name: str) -> str:
    """One of the hashes or streams beside an owner's record, by the name that it has in snapshots."""
    return f"{owner}:{name}"


def tenant(tenant_id: str) -> str:
    return owner_root("tenants", None, digest(tenant_id))


def api_key(key_id: str) -> str:
    return owner_root("keys", None, digest(key_id))


def answer_channel(process: str) -> str:
    return f"ss:replies:{process}"


def bell(worker: str) -> str:
    return f"ss:q:bell:{worker}"


def leases(agenda: str) -> str:
    """The items of an agenda that workers are tending."""
    return f"ss:q:leases:{digest(agenda)}"


def waiting_tenants(agenda: str) -> str:
    """Those with items that are due. Each one's line is this key followed by its id."""
    return f"ss:q:waiting:{digest(agenda)}:"


def by_recency(index: str) -> str:
    """The twin of a list of conversations, scored by when each was last played."""
    return f"{index}:recent"


def lane(owner: str) -> str:
    """The jobs that wait to write to one conversation or character."""
    return f"{owner}:lane"


def kept_answers(owner: str) -> str:
    return owner + SCRIPT_CONSTANTS["KEPT_ANSWERS_SUFFIX"]


def kept_answer(owner: str, name: str) -> str:
    return f"{owner}:reply:{name}"


def open_runs(owner: str) -> str:
    """A conversation's items on the agenda of runs, so that they go when it is deleted."""
    return f"{owner}:open-runs"


def reservation(owner: str) -> str:
    """Exists while a job that lost a race for a user's shared state has the next turn to write it."""
    return f"{owner}:reservation"


def waking(owner: str) -> str:
    """Exists while a worker is bringing an archived conversation back."""
    return f"{owner}:waking"


def unsaved(owner: str) -> str:
    """The fields of an owner's hashes that have changed since its last snapshot."""
    return f"{owner}:unsaved"


def unsaved_list(owner: str) -> str:
    return UNSAVED if _OF_A_FIRST_KIND.match(owner) else UNSAVED_LATER_KINDS


def snapshot_writers(owner: str) -> str:
    """The tokens of the owner's snapshots that may still be on their way to a bucket."""
    return f"{owner}:writers"


def snapshot_lease(name: str) -> str:
    return f"ss:snap:lease:{name}"


def is_stageable(key: str) -> bool:
    """Whether it is a hash or an order that only changes together with its owner's version."""
    return bool(_STAGEABLE.search(key))


def is_order(key: str) -> bool:
    return key.endswith(":order")


def staged(live: str, name: str) -> tuple[str, str]:
    """A copy that a large write is made in, and the hash that says how far that has got."""
    return f"{live}:staged:{name}", f"{live}:staged:{name}:progress"


def staging_lease(namespace: str) -> str:
    return f"ss:limit:staging:{digest(namespace)}"


def parcel(name: str) -> str:
    return f"ss:in-transit:{name}"


def answered_early(run_id: str, revision: int) -> str:
    return f"ss:runs:early:{digest(run_id, str(revision))}"


def request_bucket(namespace: str) -> str:
    return f"ss:limit:requests:{digest(namespace)}"


def sandbox_line(tenant: str) -> str:
    return f"ss:limit:sandboxes:{digest(tenant)}"


def ticket_expiries(line: str) -> str:
    return f"{line}:expiries"


def presence(process_id: str) -> str:
    return f"ss:metrics:process:{process_id}"


def report_receipt(process_id: str) -> str:
    return f"{presence(process_id)}:receipt"


def recent_counts(step: int) -> str:
    return f"ss:metrics:recent:{step}"


def recent_counts_by_tenant(step: int) -> str:
    return f"{recent_counts(step)}:tenants"


class Shelf:
    """Ordered collections of cells: a hash holds the values and a sorted set their order."""

    def __init__(self, owner: str, name: str) -> None:
        self.owner = owner
        self.name = name
        self.values = section(owner, name)
        self.order = f"{self.values}:order"


class ConversationKeys:
    def __init__(self, root: str) -> None:
        self.root = root
        self.state = Shelf(root, "state")
        self.records = Shelf(root, "records")
        self.journal = section(root, "journal")
        # Also the channel on which new events are announced.
        self.events = section(root, "events")
        # Keys are bound to an id, so they may be older than the conversation and outlive it.
        self.api_keys = f"{root}:keys"

    def all(self) -> list[str]:
        shelves = [key for shelf in (self.state, self.records) for key in (shelf.values, shelf.order)]
        return [self.root, *shelves, self.journal, self.events]


class CharacterKeys:
    def __init__(self, root: str) -> None:
        self.root = root
        self.blobs = section(root, "blobs")
        self.conversations = f"{root}:conversations"
        self.users = f"{root}:users"

    def playing(self, manifest: str) -> str:
        """The conversations that play one published version."""
        return f"{self.root}:playing:{manifest}"


class UserKeys:
    def __init__(self, root: str) -> None:
        self.conversations = f"{root}:conversations"
        self.characters = f"{root}:characters"
        self.api_keys = f"{root}:keys"
        # These count towards the user's limits. All expire, and none is in a snapshot.
        self.requests = f"{root}:requests"
        self.recent_replies = f"{root}:replies"
        self.held_tokens = f"{root}:held"
        self.today = f"{root}:today"
        self.stored_bytes = f"{root}:stored"
        self.kept_bytes = f"{root}:kept"

    def counters(self) -> list[str]:
        return [self.requests, self.recent_replies, self.held_tokens, self.today, self.stored_bytes, self.kept_bytes]


@lru_cache(maxsize=1024)
def _conversation_keys(namespace: str, conversation_id: str) -> ConversationKeys:
    return ConversationKeys(owner_root("conversations", namespace, digest(conversation_id)))


class Namespace:
    """One tenant's keys. The name is random, so a tenant made again under an old id inherits nothing."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.root = f"ss:t:{name}"

    @property
    def usage(self) -> str:
        return self.root + SCRIPT_CONSTANTS["USAGE_SUFFIX"]

    @property
    def weights(self) -> str:
        return self.root + SCRIPT_CONSTANTS["WEIGHTS_SUFFIX"]

    def weighed(self, field: str) -> str:
        """The root of the owner that has this field in `weights`."""
        tag, _, name_digest = field.partition(":")
        return owner_root(_KINDS[tag], None if tag == _TAGS["keys"] else self.name, name_digest)

    @property
    def kept_reply_bytes(self) -> str:
        return self.job_counts + SCRIPT_CONSTANTS["KEPT_BYTES_SUFFIX"]

    @property
    def kept_bytes(self) -> str:
        return self.job_counts + SCRIPT_CONSTANTS["KEPT_MEMORY_SUFFIX"]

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

    @property
    def signers(self) -> str:
        """The users who have a secret that signs their tokens, scored by when it is no longer needed."""
        return f"{self.root}:signers"

    def signer(self, user: str) -> str:
        return owner_root("signers", self.name, digest(user))

    @property
    def limited_users(self) -> str:
        """A hash of the users who have limits of their own, with those limits."""
        return f"{self.root}:limited"

    def limits_of(self, user: str) -> str:
        return owner_root("limits", self.name, digest(user))

    def tallies(self, grouping: str) -> str:
        """The names of the users, characters or models that have usage."""
        return f"{self.root}:tallies:{grouping}"

    def tally(self, grouping: str, name: str) -> str:
        return owner_root("tallies", self.name, digest(grouping, name))

    @property
    def erasing(self) -> str:
        """Exists for a while after any user was erased."""
        return f"{self.root}:erasing"

    def tokens(self, day: date) -> str:
        return f"{self.root}:tokens:{day}"

    def model_traits(self, url: str, model: str) -> str:
        return f"{self.root}:model:{digest(url, model)}"

    def character(self, character_id: str) -> CharacterKeys:
        return CharacterKeys(owner_root("characters", self.name, digest(character_id)))

    def conversation(self, conversation_id: str) -> ConversationKeys:
        return _conversation_keys(self.name, conversation_id)

    def user(self, user: str) -> UserKeys:
        return UserKeys(f"{self.root}:u:{digest(user)}")

    def signs_of(self, user: str) -> list[str]:
        """One of these exists for as long as the user can ask a model anything. They lie in one partition."""
        held = self.user(user)
        return [held.conversations, held.characters, held.api_keys, self.signer(user)]

    def shared(self, character_id: str, user: str) -> Shelf:
        """The stores that all of one user's conversations with a character share."""
        return Shelf(owner_root("shared", self.name, digest(character_id, user)), "state")
