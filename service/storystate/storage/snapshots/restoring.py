"""Rebuilding an empty Redis. Tenants appear last and all at once, so an interrupted restore can be repeated."""

import asyncio
import secrets
from collections import Counter
from collections.abc import Callable
from itertools import islice

import msgspec

from storystate.contracts.characters import CONFIG_FILE, CharacterView, FileView
from storystate.settings import StartupError
from storystate.storage import keys
from storystate.storage.keys import Namespace
from storystate.storage.redis.database import Database
from storystate.storage.redis.format import check_format
from storystate.storage.redis.transaction import Stale
from storystate.storage.snapshots import pairing, rebuilding
from storystate.storage.snapshots.entries import BLOBS, Entry
from storystate.storage.snapshots.owners import Kind, Owner
from storystate.storage.snapshots.reading import Snapshot, read_snapshot
from storystate.storage.snapshots.rebuilding import Rebuilding
from storystate.storage.snapshots.stores import Damaged, Origin, Store
from storystate.storage.state.record import ConversationRecord
from storystate.storage.state.shared_state import SharedRecord
from storystate.storage.tenancy import api_keys, tenants, tokens, usage, user_limits
from storystate.storage.tenancy.api_keys import ApiKey
from storystate.storage.tenancy.characters import CharacterRecord, FileInfo
from storystate.storage.tenancy.tallies import ROWS, Tally
from storystate.storage.tenancy.tenants import Tenant

AT_ONCE = 16
NOT_EMPTY = "This Redis is not empty, and a restore would mix two data sets. Name an empty one, or empty it first."
BLANK_CONFIG = b'{"agents": []}'

Report = Callable[[str], None]


async def restore(database: Database, folder: Store, report: Report) -> Counter[Kind]:
    """Returns how many of each kind were restored. `report` hears of everything that was not restored as it was."""
    await _check_empty(database)
    origin = _origin(folder, report)
    await check_format(database)
    if not await pairing.begin_restore(database, origin):
        raise StartupError(f"An interrupted restore left data from other snapshots. {NOT_EMPTY}")
    restoration = _Restoration(database, report)
    owners = folder.owners()
    while batch := list(islice(owners, AT_ONCE)):
        found = await asyncio.gather(*(asyncio.to_thread(read_snapshot, folder, owner, report) for owner in batch))
        await asyncio.gather(*map(restoration.add, filter(None, found)))
    await restoration.finish()
    return restoration.counts


def verify(folder: Store, report: Report) -> Counter[Kind]:
    """Read everything that a restore would."""
    _check_present(folder)
    try:
        _check_finished(folder, folder.origin(), report)
    except Damaged as damage:
        report(f"{damage}. A restore would replace it.")
    return Counter(owner.kind for owner in folder.owners() if read_snapshot(folder, owner, report))


class _Restoration:
    def __init__(self, database: Database, report: Report) -> None:
        self.counts = Counter[Kind]()
        self._database = database
        self._report = report
        self._last = Rebuilding()
        self._last.require_gone(keys.TENANTS)
        # These three are by namespace.
        self._tenants: dict[str, Tenant] = {}
        self._tenant_ids: dict[str, str] = {}
        self._bytes = Counter[str]()
        # Pairs of a namespace and a character's id.
        self._characters: set[tuple[str, str]] = set()
        self._needed_characters: set[tuple[str, str]] = set()

    async def add(self, snapshot: Snapshot) -> None:
        self.counts[snapshot.owner.kind] += 1
        if isinstance(snapshot.record, Tenant):
            self._tenants[snapshot.record.namespace] = snapshot.record
        elif isinstance(snapshot.record, ApiKey):
            await self._add_key(snapshot.record)
        elif isinstance(snapshot.record, tokens.Signer):
            await self._add_signer(snapshot.owner, snapshot.record)
        elif isinstance(snapshot.record, user_limits.LimitsRecord | Tally):
            await self._add_account(snapshot, snapshot.record)
        elif isinstance(snapshot.record, ConversationRecord):
            await self._add_conversation(snapshot, snapshot.record)
        else:
            await self._add_story(snapshot, snapshot.record)

    async def finish(self) -> None:
        for namespace in self._tenant_ids:
            self._tenant_of(namespace)
        for namespace, character_id in sorted(self._needed_characters - self._characters):
            await self._stand_in_character(namespace, character_id)
        for namespace, tenant in self._tenants.items():
            tenants.add(self._last, tenant)
            if self._bytes[namespace]:
                self._last.add("HSET", Namespace(namespace).usage, "bytes", self._bytes[namespace])
        pairing.finish_restore(self._last)
        self._last.add("DEL", keys.SNAPSHOT_FAILURE)
        try:
            await self._last.commit(self._database)
        except Stale:
            raise StartupError(f"A tenant was made during the restore. {NOT_EMPTY}") from None

    async def _add_key(self, key: ApiKey) -> None:
        if key.namespace is None or key.tenant is None:
            api_keys.add(self._last, key)
            return
        self._tenant_ids[key.namespace] = key.tenant
        transaction = Rebuilding()
        api_keys.add(transaction, key)
        await transaction.commit(self._database)

    async def _add_signer(self, owner: Owner, signer: tokens.Signer) -> None:
        assert owner.namespace is not None
        transaction = Rebuilding()
        tokens.add(transaction, Namespace(owner.namespace), signer)
        self._bytes[owner.namespace] += signer.size
        await transaction.commit(self._database)

    async def _add_account(self, snapshot: Snapshot, record: user_limits.LimitsRecord | Tally) -> None:
        owner, transaction = snapshot.owner, Rebuilding()
        assert owner.namespace is not None
        if isinstance(record, Tally):
            await rebuilding.fill(self._database, owner, snapshot.entries)
            rows = {entry.key: entry.content for entry in snapshot.entries if entry.section == ROWS}
            self._bytes[owner.namespace] += usage.restore(transaction, Namespace(owner.namespace), record, rows)
        else:
            user_limits.add(transaction, Namespace(owner.namespace), record)
            self._bytes[owner.namespace] += record.bytes
        await transaction.commit(self._database)

    async def _add_story(self, snapshot: Snapshot, record: CharacterRecord | SharedRecord) -> None:
        owner = snapshot.owner
        assert owner.namespace is not None
        namespace = Namespace(self._tenant_of(owner.namespace).namespace)
        transaction = await rebuilding.put_back(self._database, snapshot)
        if isinstance(record, CharacterRecord):
            rebuilding.list_character(transaction, namespace, record)
            self._characters.add((namespace.name, record.view.id))
        else:
            self._needed_characters.add((namespace.name, record.character))
            rebuilding.list_shared_state(transaction, namespace, record)
        self._bytes[namespace.name] += record.bytes
        await transaction.commit(self._database)

    async def _add_conversation(self, snapshot: Snapshot, record: ConversationRecord) -> None:
        owner = snapshot.owner
        assert owner.namespace is not None
        namespace, tenant = Namespace(owner.namespace), self._tenant_of(owner.namespace)
        transaction = await rebuilding.put_back_archived(self._database, namespace, snapshot, record)
        if transaction is None:
            transaction = await rebuilding.put_back(self._database, snapshot)
            rebuilding.list_conversation(transaction, namespace, record)
        # A worker would drop a run that came due before its tenant is there.
        rebuilding.list_open_runs(self._last, tenant.id, owner, snapshot.entries)
        self._needed_characters.add((namespace.name, record.character))
        self._bytes[namespace.name] += record.bytes
        await transaction.commit(self._database)

    def _tenant_of(self, namespace: str) -> Tenant:
        if namespace not in self._tenants:
            self._tenants[namespace] = self._stand_in_tenant(namespace)
        return self._tenants[namespace]

    def _stand_in_tenant(self, namespace: str) -> Tenant:
        tenant_id = self._tenant_ids.get(namespace)
        if tenant_id is None or any(tenant.id == tenant_id for tenant in self._tenants.values()):
            tenant_id = f"recovered-{namespace}"
        self._report(
            f"The tenant that owns stories/{namespace} has no sound snapshot. "
            f"It is restored as {tenant_id!r}: set its limits and model provider again."
        )
        return Tenant(id=tenant_id, namespace=namespace)

    async def _stand_in_character(self, namespace: str, character_id: str) -> None:
        self._report(
            f"The character {character_id!r} of the tenant {self._tenants[namespace].id!r} has no sound snapshot. "
            "It is restored without agents or files, so that its conversations are kept: save it again."
        )
        config = FileInfo.of(BLANK_CONFIG)
        files = [FileView(CONFIG_FILE, config.size)]
        view = CharacterView(character_id, msgspec.Raw(BLANK_CONFIG), [], [], [], False, [], files)
        record = CharacterRecord(version=secrets.token_hex(8), files={CONFIG_FILE: config}, view=view)
        owner = Owner.of(Namespace(namespace).character(character_id).root)
        entries = [Entry(BLOBS, key=config.digest).holding(BLANK_CONFIG)]
        await self._add_story(Snapshot(owner, record, msgspec.json.encode(record), entries, ""), record)


async def _check_empty(database: Database) -> None:
    """What running processes and an interrupted restore leave in Redis does not count."""
    if await database.call("EXISTS", keys.TENANTS, keys.MONITOR_KEYS):
        raise StartupError(NOT_EMPTY)
    ours = tuple(f"{partition.tag}{keys.PREFIX}".encode() for partition in database.partitions)
    for node in await database.nodes():
        cursor = None
        while cursor != b"0":
            cursor, names = await node.call("SCAN", cursor or 0, "COUNT", 1000)
            if not all(name.startswith(ours) for name in names):
                raise StartupError(NOT_EMPTY)


def _check_present(folder: Store) -> None:
    if folder.is_empty():
        raise StartupError(
            f"There are no snapshots in {folder.path}. "
            "Set STORYSTATE_DATA_DIR to the folder above them, or STORYSTATE_SNAPSHOT_URL to their bucket."
        )


def _origin(folder: Store, report: Report) -> Origin:
    _check_present(folder)
    try:
        _check_finished(folder, origin := folder.origin(), report)
    except Damaged as damage:
        report(f"{damage}. It is replaced, and nothing is lost.")
        folder.set_origin(origin := Origin.new())
    return origin


def _check_finished(folder: Store, origin: Origin, report: Report) -> None:
    if origin.copy_of:
        report(f"A move to {folder.path} was not finished, so snapshots may be missing. The old store has all.")
