from typing import Any

from msgspec import UNSET

from storystate.cards import read_greetings
from storystate.contracts.conversations import (
    ChangeConversation,
    ConversationView,
    CreateConversation,
    DeleteConversation,
    ForkSource,
)
from storystate.contracts.jobs import Answer
from storystate.errors import Conflict, Invalid, NotFound, StillTracking, TooLarge
from storystate.storage.deletion import remove_conversation
from storystate.storage.keys import Namespace
from storystate.storage.queue import kept_answers
from storystate.storage.state import transcripts
from storystate.storage.state.branching import fork
from storystate.storage.state.conversation import Conversation
from storystate.storage.state.overview import overview
from storystate.storage.state.record import ConversationRecord
from storystate.storage.tenancy.characters import current_version
from storystate_workers.characters import pinning
from storystate_workers.engine.defaults import agents_with_defaults, give_first
from storystate_workers.engine.scene import Scene
from storystate_workers.summaries import planning
from storystate_workers.work import Work, handles

MAX_GREETINGS = 1000
LABELS = ("persona", "title", "metadata")


@handles(CreateConversation)
async def create(work: Work, request: CreateConversation) -> Answer:
    if existing := await Conversation.find(work.services.database, work.caller, work.subject):
        if not existing.record.is_open_to(work.caller):
            raise NotFound.named("conversation", work.subject)
        _check_repeat(existing.record, request)
        pinning.check_repeat(existing.record, request)
        await existing.visit()
        return Answer.of(await overview(existing))
    root = Namespace(work.caller.namespace).conversation(work.subject).root
    await work.services.newcomers.admit(work.caller.tenant, root)
    if request.source:
        return Answer.of(await _fork(work, request, request.source))
    return Answer.of(await overview(await _begin(work, request)))


@handles(ChangeConversation)
async def change(work: Work, request: ChangeConversation) -> Answer:
    conversation = await work.conversation_at(None)
    moves = conversation.record.moves
    await pinning.change(conversation, request, work.transaction)
    if conversation.record.moves != moves:
        # Which stores there are, and what they show, may differ.
        for entry in (await work.character(conversation)).config.entries:
            conversation.announce("store", {"agent": entry.id, "turn": conversation.turn_id})
    if labels := _labels(request):
        conversation.amend(**labels)
    return Answer.of(await overview(conversation))


@handles(DeleteConversation)
async def delete(work: Work, _: DeleteConversation) -> Answer:
    conversation = await Conversation.peek(work.services.database, work.caller, work.subject)
    if conversation is None or not conversation.record.is_open_to(work.caller):
        raise NotFound.named("conversation", work.subject)
    await kept_answers.remove_older(work.services.database, conversation.keys.root, conversation.record.version)
    remove_conversation(work.transaction, conversation.namespace, conversation.record)
    return Answer(204)


def _labels(request: CreateConversation | ChangeConversation) -> dict[str, Any]:
    return {name: value for name in LABELS if (value := getattr(request, name)) is not UNSET}


def _check_repeat(record: ConversationRecord, request: CreateConversation) -> None:
    same_user = request.user == record.user or (request.user is None and request.source is not None)
    if not (same_user and request.character in (None, record.character) and request.source in (None, record.source)):
        raise Conflict(
            f"The conversation {record.id!r} exists, with another character, user or source. Choose a new id."
        )
    if request.greeting not in (UNSET, None, record.greeting):
        raise Conflict(f"The conversation {record.id!r} exists, with another greeting. Move its head to change it.")
    for name, value in _labels(request).items():
        if value not in (None, getattr(record, name)):
            raise Conflict(f"The conversation {record.id!r} exists, with another {name}. PATCH it to change that.")


async def _begin(work: Work, request: CreateConversation) -> Conversation:
    if request.character is None:
        raise Invalid("A conversation needs a `character`, or a `from` to fork.")
    database, caller = work.services.database, work.caller
    version = await current_version(database, caller, request.character)
    record = ConversationRecord(id=work.subject, character=request.character, user=request.user, **_labels(request))
    conversation = await Conversation.create(database, caller, record, version)
    await pinning.at_start(conversation, request, work.transaction)
    scene = await work.scene(conversation)
    for agent_id in agents_with_defaults(scene.character):
        await give_first(scene.character, agent_id, conversation.state, caller.limits)
    for entry in scene.character.config.entries:
        # Opening a user's shared store applies its default, if this is their first conversation.
        await scene.store_of(entry.id)
    if isinstance(request.greeting, int):
        await _greet(work, scene, request.greeting)
    return conversation


async def _greet(work: Work, scene: Scene, chosen: int) -> None:
    greetings = await read_greetings(scene.character.files)
    if chosen >= len(greetings):
        right = f"Choose from 0 to {len(greetings) - 1}" if greetings else "It has none, so leave `greeting` out"
        raise Invalid(f"The character has no greeting {chosen}. {right}.")
    if len(greetings) > MAX_GREETINGS:
        raise TooLarge(f"The character has more than {MAX_GREETINGS:,} greetings. Remove some from its config.")
    scene.conversation.record.greeting = chosen
    texts = [await scene.macros.expand(greeting) for greeting in greetings]
    await transcripts.add_greetings(scene.conversation, texts, chosen, work.transaction)


async def _fork(work: Work, request: CreateConversation, origin: ForkSource) -> ConversationView:
    database, caller = work.services.database, work.caller
    source = await Conversation.open(database, caller, origin.conversation)
    character, user = source.record.character, source.record.user
    if request.character not in (None, character) or request.user not in (None, user):
        raise Invalid(f"A fork keeps the character and user of {origin.conversation!r}. Leave both out.")
    if isinstance(request.greeting, int):
        raise Invalid(f"A fork goes on with the story of {origin.conversation!r}. Leave `greeting` out.")
    await source.visit(origin.turn)
    if source.turn.status == "pending":
        raise Conflict(f"The reply at {origin.turn!r} is still being written. Fork once it is complete.")
    if source.turn.tracking == "pending":
        raise StillTracking(origin.conversation, source.turn_id)
    labels = {name: getattr(source.record, name) for name in LABELS} | _labels(request)
    record = ConversationRecord(id=work.subject, character=character, user=user, source=origin, **labels)
    record.origin = source.record.lineage
    copy = await Conversation.create(database, caller, record, source.working_version)
    await pinning.at_fork(copy, source.record, request, work.transaction)
    await fork(source, copy, work.transaction, history=origin.messages)
    await planning.in_any_case(work, copy)
    await copy.save(work.transaction)
    view = await overview(copy)
    # The copy's messages cannot be read until it has committed.
    view.last_message = (await overview(source)).last_message if origin.messages else None
    return view
