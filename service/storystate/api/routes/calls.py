from litestar import Controller, Response, post
from litestar.params import FromPath, JSONBody

from storystate.api.access import AUTHOR, PLAYER
from storystate.api.bodies import Batch
from storystate.api.parameters import CONVERSATION
from storystate.api.request import ApiRequest, batch
from storystate.contracts.calls import CallTools, CommandsRun, Preload, Preloaded, RunCommands, ToolsCalled


class Calls(Controller):
    path = CONVERSATION
    tags = ["Agents"]

    @post("/preload", opt=PLAYER, status_code=200)
    async def preload(
        self, request: ApiRequest, conversation_id: FromPath[str], data: JSONBody[Preload | None] = None
    ) -> Response[Preloaded]:
        """The context to give the model, and the tools to offer it."""
        return await request.submit(conversation_id, data or Preload())

    @post("/tool-calls", opt=PLAYER | batch(Batch("tool_calls", "batch_calls")), status_code=200)
    async def call_tools(
        self, request: ApiRequest, conversation_id: FromPath[str], data: JSONBody[CallTools]
    ) -> Response[ToolsCalled]:
        """Run the model's calls in order. One that fails changes nothing, has `ok: false`, and stops no other."""
        return await request.submit(conversation_id, data)

    @post("/commands", opt=AUTHOR, status_code=200)
    async def run_commands(
        self, request: ApiRequest, conversation_id: FromPath[str], data: JSONBody[RunCommands]
    ) -> Response[CommandsRun]:
        """Run one command a line, up to the first that fails."""
        return await request.submit(conversation_id, data)


ROUTES = [Calls]
