from storystate.contracts.jobs import Answer
from storystate.contracts.messages import SPOKEN_ROLES, AddMessages, DeleteMessage, EditMessage, MessagesAdded
from storystate.errors import NotFound, StillTracking, TooLarge
from storystate.storage.state import passes
from storystate.storage.state.conversation import Conversation
from storystate.storage.state.messages import Messages
from storystate.storage.state.turns import TRACKING
from storystate_workers.summaries import planning
from storystate_workers.work import Work, handles


@handles(AddMessages)
async def add(work: Work, request: AddMessages) -> Answer:
    if len(request.messages) > (limit := work.caller.limits.batch_messages):
        raise TooLarge(f"A request may add {limit:,} messages (limit batch_messages). Send the rest in another.")
    conversation = await work.conversation()
    await conversation.enter(request.turn, request.parent)
    ids = await Messages(conversation).add(request.messages)
    conversation.move_head()
    await planning.if_behind(work, conversation)
    return Answer.of(MessagesAdded(conversation.turn_id, ids))


@handles(EditMessage)
async def edit(work: Work, operation: EditMessage) -> Answer:
    conversation = await _holding(work, operation.id)
    message = await Messages(conversation).edit(operation.id, operation.content)
    await planning.if_behind(work, conversation)
    return Answer.of(message)


@handles(DeleteMessage)
async def delete(work: Work, operation: DeleteMessage) -> Answer:
    conversation = await _holding(work, operation.id)
    await Messages(conversation).delete(operation.id)
    await planning.if_behind(work, conversation)
    return Answer(204)


async def _holding(work: Work, message_id: str) -> Conversation:
    """The conversation, if the caller may change this message of it."""
    conversation = await work.conversation_at(None)
    if work.caller.by_token:
        if any(each.role not in SPOKEN_ROLES for each in await Messages(conversation).get_many([message_id])):
            raise NotFound(f"The conversation has no message {message_id!r}. GET its /messages for the ids.")
        # A pass would turn whatever the player wrote into state.
        for turn_id in await conversation.turns.indexed([TRACKING]):
            if (pending := await passes.find(conversation, turn_id)) and message_id in pending.messages:
                raise StillTracking(conversation.record.id, turn_id)
    return conversation
