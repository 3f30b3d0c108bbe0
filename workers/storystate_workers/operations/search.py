from storystate.contracts.jobs import Answer
from storystate.contracts.search import SearchHistory
from storystate.errors import Invalid
from storystate_workers.engine.failures import AgentError
from storystate_workers.engine.history.searching import BranchMessages
from storystate_workers.work import Work, handles


@handles(SearchHistory)
async def search(work: Work, request: SearchHistory) -> Answer:
    conversation = await work.conversation_at(request.turn)
    character = await work.character(conversation)
    messages = BranchMessages(work.services, conversation, language=character.config.language)
    try:
        return Answer.of(await messages.search(request.query, request.limit, is_regex=request.is_regex))
    except AgentError as error:
        raise Invalid(error.message) from None
