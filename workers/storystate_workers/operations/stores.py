from msgspec import Raw

from storystate import exact_json
from storystate.contracts.characters import DEFAULT_STORE_SUFFIX
from storystate.contracts.etags import check_if_match, paced_etag_of
from storystate.contracts.jobs import Answer
from storystate.contracts.stores import (
    DefaultSaved,
    ListStores,
    PatchStore,
    PreviewPatch,
    ReadStore,
    ReplaceStore,
    SaveDefault,
    StoreList,
    StoreView,
)
from storystate.errors import Invalid, TooLarge
from storystate.storage.tenancy.characters import CharacterFiles
from storystate_workers.characters.saving import save_character
from storystate_workers.engine import large_json
from storystate_workers.engine.failures import AgentError, StoreFull
from storystate_workers.engine.outline_store import OutlineStore
from storystate_workers.engine.patching import patched
from storystate_workers.engine.scene import Scene, contained
from storystate_workers.engine.store import JsonStore, Store
from storystate_workers.summaries import planning
from storystate_workers.work import Work, handles


@handles(ListStores)
async def list_stores(work: Work, request: ListStores) -> Answer:
    scene = await work.visit(request.turn)
    listed = StoreList(scene.conversation.turn_id, [])
    for entry in scene.character.config.entries:
        try:
            with contained(entry):
                document = await (await scene.store_of(entry.id)).dump()
                if f"{entry.id}:{await paced_etag_of(document)}" not in request.known:
                    listed.stores.append(await _view(scene, entry.id, document))
        except AgentError as error:
            listed.errors[entry.id] = error.message
    return Answer.of(listed)


@handles(ReadStore)
async def read(work: Work, request: ReadStore) -> Answer:
    view = await _view(await work.visit(request.turn), request.agent)
    return Answer.of(view, etag=view.etag)


@handles(SaveDefault)
async def save_default(work: Work, request: SaveDefault) -> Answer:
    scene = await work.visit(request.turn)
    document = await (await scene.store_of(request.agent)).as_default(request.begin)
    files = await CharacterFiles.open(work.services.database, work.caller, scene.character.files.id)
    path = request.agent + DEFAULT_STORE_SUFFIX
    await files.put_all({path: exact_json.pretty(document)})
    await save_character(work.services, work.caller, files, work.transaction)
    return Answer.of(DefaultSaved(request.agent, path, Raw(document)))


@handles(ReplaceStore)
async def replace(work: Work, request: ReplaceStore) -> Answer:
    scene, store = await _open_to_edit(work, request)
    document = request.document
    # Only such a store keeps the text itself, and one that is too large is not worth reading.
    if isinstance(store, JsonStore) and len(document) <= work.caller.limits.custom_store_bytes:
        document = await large_json.with_names_once(document)
    return await _edit(work, scene, store, document)


@handles(PreviewPatch)
@handles(PatchStore)
async def patch(work: Work, request: PatchStore) -> Answer:
    scene, store = await _open_to_edit(work, request)
    return await _edit(work, scene, store, await patched(await store.dump(), request.patch, work.caller.limits))


async def _open_to_edit(work: Work, request: ReplaceStore | PatchStore) -> tuple[Scene, Store]:
    scene = await work.enter(request.turn, request.parent)
    store = await scene.store_of(request.agent)
    if request.if_match is not None:
        check_if_match(request.if_match, "The store", await paced_etag_of(await store.dump()))
    return scene, store


async def _edit(work: Work, scene: Scene, store: Store, document: bytes) -> Answer:
    try:
        with scene.crediting("edit"):
            await store.edit(document)
    except StoreFull as error:
        raise TooLarge(error.message) from None
    except AgentError as error:
        raise Invalid(error.message) from None
    scene.conversation.move_head()
    if isinstance(store, OutlineStore):
        await planning.if_behind(work, scene.conversation)
    view = await _view(scene, store.agent_id)
    return Answer.of(view, etag=view.etag)


async def _view(scene: Scene, agent_id: str, dumped: bytes | None = None) -> StoreView:
    store = await scene.store_of(agent_id)
    document = dumped or await store.dump()
    return StoreView(
        agent=agent_id,
        turn=scene.conversation.turn_id,
        scope="conversation" if store.cells is scene.conversation.state else "user",
        count=await store.count(),
        store=Raw(document),
        view=await store.view(),
        etag=await paced_etag_of(document),
    )
