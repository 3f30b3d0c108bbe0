from storystate.contracts.jobs import Answer
from storystate.contracts.tracking import EndPass, TrackTurn
from storystate.errors import Conflict
from storystate.storage.state import passes
from storystate_workers.tracking import applying, starting
from storystate_workers.work import Work, handles


@handles(TrackTurn)
async def track_turn(work: Work, request: TrackTurn) -> Answer:
    conversation = await work.conversation_at(request.turn)
    if children := await conversation.turns.children(request.turn):
        raise Conflict(f"The turn {next(iter(children))!r} follows {request.turn!r}, and would not get its changes.")
    if conversation.turn.tracking in (None, "failed"):
        await starting.on_request(work, conversation, request.model)
    elif pending := await passes.find(conversation, request.turn):
        # Snapshots hold no agenda, so a pass that a restore has brought back is on none.
        passes.schedule(conversation, work.transaction, pending)
    return Answer(204)


@handles(EndPass)
async def end_pass(work: Work, ending: EndPass) -> Answer:
    """The calls commit with the status, so they apply once, and never after a child has gone on without them."""
    conversation = await work.conversation_at(ending.turn)
    pending = await passes.find(conversation, ending.turn)
    if conversation.turn.tracking == "pending" and pending and ending.pass_id in (None, pending.id):
        scene = await work.scene(conversation)
        scene.calls_by = "pass"
        is_done = await applying.apply(scene, pending, ending)
        await passes.end(conversation, work.transaction, pending, is_done=is_done)
    return Answer(204)
