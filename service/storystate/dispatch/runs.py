"""Carrying a run on after it has paused. The API and the workers may both do so, and then share each job."""

from storystate.contracts.jobs import Caller
from storystate.contracts.runs import ContinueRun, RunSummary, RunView
from storystate.dispatch.dispatcher import Dispatcher


async def continue_run(dispatcher: Dispatcher, caller: Caller, conversation_id: str, run: RunSummary) -> RunView:
    # No header holds a newline, so no client's key is one of these.
    key = f"\n{run.id}:{run.revision}"
    answer = await dispatcher.to_conversation(caller, conversation_id, ContinueRun(run.id, run.revision), key)
    return answer.decode(RunView)
