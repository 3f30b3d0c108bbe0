from storystate.contracts.jobs import Answer
from storystate.contracts.messages import AddMessages, DeleteMessage, EditMessage, MessagesAdded
from storystate.errors import TooLarge
from storystate.storage.state.messages import Messages
from storystate_workers.work import Work, handles


@handles(AddMessages)
async def add(work: Work, request: AddMessages) -> Answer:
    if len(request.messages) > (limit := work.caller.limits.batch_messages):
        raise TooLarge(f"A request may add {limit:,} messages (limit batch_messages). Send the rest in another.")
    conversation = await work.conversation()
    await conversation.enter(request.turn, request.parent)
    ids = await Messages(conversation).add(request.messages)
    conversation.move_head()
    return Answer.of(MessagesAdded(conversation.turn_id, ids))


@handles(EditMessage)
async def edit(work: Work, operation: EditMessage) -> Answer:
    return Answer.of(await Messages(await work.conversation_at(None)).edit(operation.id, operation.content))


@handles(DeleteMessage)
async def delete(work: Work, operation: DeleteMessage) -> Answer:
    await Messages(await work.conversation_at(None)).delete(operation.id)
    return Answer(204)
