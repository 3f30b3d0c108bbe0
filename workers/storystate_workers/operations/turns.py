from storystate.contracts.conversations import DiscardTurn, Head, MoveHead
from storystate.contracts.etags import check_if_match
from storystate.contracts.jobs import Answer
from storystate.errors import Conflict
from storystate.storage.state.branching import discard_turn
from storystate_workers.summaries import planning
from storystate_workers.work import Work, handles


@handles(MoveHead)
async def move_head(work: Work, move: MoveHead) -> Answer:
    conversation = await work.conversation()
    await conversation.turns.fetch(conversation.record.head, move.turn)
    check_if_match(move.if_match, "The head", await conversation.head_etag(), conversation.record.head)
    await conversation.visit(move.turn)
    if conversation.turn.status == "pending":
        raise Conflict(f"The reply at {move.turn!r} is still being written. It becomes the head when it completes.")
    conversation.move_head()
    await planning.if_behind(work, conversation)
    return Answer.of(Head(move.turn), etag=await conversation.head_etag())


@handles(DiscardTurn)
async def discard(work: Work, operation: DiscardTurn) -> Answer:
    await discard_turn(await work.conversation(), operation.turn)
    return Answer(204)
