import secrets

from msgspec import Raw
from msgspec.structs import replace

from storystate.contracts.jobs import Answer
from storystate.contracts.runs import USER_INPUT, AnswerRun, CancelRun, ContinueRun, FailRun, RunStatus, StartRun
from storystate.errors import Conflict, Invalid
from storystate.storage.state.conversation import Conversation
from storystate.storage.state.runs import Program, Run, Runs
from storystate_workers.engine.scene import Scene
from storystate_workers.engine.texts import Unreadable, read_text
from storystate_workers.runs.execution import CannotResume, Execution
from storystate_workers.work import Work, handles

NO_QUOTA = 2**53


@handles(StartRun)
async def start(work: Work, request: StartRun) -> Answer:
    scene = await work.enter(request.turn, request.parent)
    source, tools, limits = await _source(scene, request), _granted(scene, request), work.caller.limits
    program = Program(source, Raw(request.vars), tools, secrets.randbits(53), limits.json_depth)
    log_budget = min(request.log_events, limits.lua_log_events)
    run = Run(agent=request.agent, path=request.path, turn=scene.conversation.turn_id, log_budget=log_budget)
    await Runs(scene.conversation).begin(run, program)
    scene.conversation.move_head()
    await Execution(scene, run, program, None, is_awaited=True).advance()
    return await _commit(work, scene.conversation, run)


@handles(AnswerRun)
async def answer(work: Work, request: AnswerRun) -> Answer:
    scene = await work.visit(None)
    conversation, runs = scene.conversation, Runs(scene.conversation)
    run = await runs.get(request.run)
    _check_wait(run, request.seq, by_token=work.caller.by_token)
    if not await runs.is_on_branch(run):
        raise Conflict(
            f"The head {conversation.turn_id!r} has left the run's branch: it does not descend from what the run last "
            f"did, at the turn {run.turn!r}. The run waits on. Move the head back there, or cancel the run."
        )
    try:
        await Execution(scene, run, await runs.program(run), request.text, is_awaited=True).advance()
    except CannotResume as cause:
        if work.caller.by_token:
            raise Conflict("The run cannot resume. Nothing changed. Its author can find the cause.") from None
        raise Conflict(f"The run cannot resume, because {cause}. Nothing changed. Cancel it and start again.") from None
    return await _commit(work, conversation, run)


@handles(ContinueRun)
async def carry_on(work: Work, request: ContinueRun) -> Answer:
    conversation = await work.conversation_at(None)
    runs, head = Runs(conversation), conversation.record.head
    run = await runs.get(request.run)
    if run.revision != request.revision:
        return Answer.of(await runs.view(run))
    # Its start or input was acknowledged, so a run that the head has left goes on at its own turn.
    if not await runs.is_on_branch(run) and await conversation.turns.find(run.turn):
        await conversation.visit(run.turn)
    if not await runs.is_on_branch(run):
        return await _close(work, conversation, run, "failed", f"The run's turn {run.turn!r} was discarded.")
    try:
        await Execution(await work.scene(conversation), run, await runs.program(run), None, is_awaited=False).advance()
    except CannotResume as cause:
        return await _close(work, conversation, run, "failed", f"The run could not go on, because {cause}.")
    conversation.record.head = head
    return await _commit(work, conversation, run)


@handles(CancelRun)
async def cancel(work: Work, request: CancelRun) -> Answer:
    conversation = await work.conversation_at(None)
    run = await Runs(conversation).get(request.run)
    if not run.is_open or run.has_expired:
        return Answer.of(await Runs(conversation).view(run))
    return await _close(work, conversation, run, "cancelled", None)


@handles(FailRun)
async def fail(work: Work, request: FailRun) -> Answer:
    conversation = await work.conversation_at(None)
    run = await Runs(conversation).get(request.run)
    if run.revision != request.revision:
        return Answer.of(await Runs(conversation).view(run))
    return await _close(work, conversation, run, "failed", request.error)


async def _source(scene: Scene, request: StartRun) -> str:
    source = (request.source or "").removeprefix("\ufeff")
    if request.path is not None:
        try:
            source = read_text(request.path, await scene.character.files.read(request.path))
        except Unreadable as error:
            raise Invalid(str(error)) from None
    # The `lua` command skips such a first line too.
    return f"--{source}" if source.startswith("#!") else source


def _granted(scene: Scene, request: StartRun) -> list[str]:
    granted, known = [name for name in dict.fromkeys(request.tools) if name != USER_INPUT], scene.character.tools
    if unknown := [name[:100] for name in granted if name not in known]:
        raise Invalid(f"`tools` names {unknown[0]!r}, but the character's tools are: {', '.join(known) or 'none'}.")
    return granted


def _check_wait(run: Run, seq: int | None, *, by_token: bool) -> None:
    state = run.summary()
    if state.status != "waiting":
        cause = "" if by_token else state.error or ""
        raise Conflict(f"The run is not waiting for input: its status is {state.status}. {cause}".strip())
    if seq not in (None, state.seq):
        raise Conflict(f"The run is waiting at seq {state.seq}, not {seq}. Each wait takes one input.")


async def _commit(work: Work, conversation: Conversation, run: Run) -> Answer:
    runs = Runs(conversation)
    run.turn = conversation.turn_id
    if not run.is_open:
        await runs.leave_branch(run)
    await runs.save(run, work.transaction)
    return Answer.of(await runs.view(run))


async def _close(work: Work, conversation: Conversation, run: Run, status: RunStatus, error: str | None) -> Answer:
    """Changes no turn's state, and works past the tenant's quota."""
    limits = replace(work.caller.limits, stored_bytes=NO_QUOTA, conversation_bytes=NO_QUOTA)
    conversation.caller = replace(
        work.caller, limits=limits, later_limits=replace(work.caller.later_limits, overhead_bytes=None)
    )
    run.status, run.error = status, error
    await Runs(conversation).save(run, work.transaction)
    return Answer.of(await Runs(conversation).view(run))
