from storystate.contracts.conversations import WakeConversation
from storystate.contracts.jobs import Answer
from storystate.storage.state.conversation import Conversation
from storystate_workers.work import Work, handles


@handles(WakeConversation)
async def wake(work: Work, _: WakeConversation) -> Answer:
    """For the API's own reads. Any other job wakes its conversation in the same way, by looking for it."""
    await Conversation.find(work.services.database, work.caller, work.subject)
    return Answer(204)
