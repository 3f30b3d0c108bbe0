from litestar import Controller, Response, get, post
from litestar.params import FromPath, JSONBody

from storystate.api.access import AUTHOR
from storystate.api.request import FILE_BODY, ApiRequest
from storystate.contracts.authoring import CheckAgentFile, FileChecked, LanguageList, ListLanguages, SourceFile


class Authoring(Controller):
    path = "/v1"
    tags = ["Characters"]
    opt = AUTHOR

    @get("/languages")
    async def list_languages(self, request: ApiRequest) -> Response[LanguageList]:
        """The languages of custom agents, with starter files and the bridge's types."""
        return await request.submit_to_character("", ListLanguages())

    @post("/characters/{character_id:str}/check", status_code=200, opt=FILE_BODY)
    async def check_agent_file(
        self, request: ApiRequest, character_id: FromPath[str], data: JSONBody[SourceFile]
    ) -> Response[FileChecked]:
        """Check an agent file as if it were saved in the character, without saving it."""
        return await request.submit_to_character(character_id, CheckAgentFile(data))


ROUTES = [Authoring]
