"""Problems in the shape that OpenAI's clients read."""

import math
from http import HTTPStatus
from typing import Any

from litestar import MediaType, Request, Response

from storystate.api.problems import READ_METHODS, as_problem, headers_for
from storystate.contracts.chat import ChatError, ChatErrorAnswer
from storystate.errors import Problem
from storystate.models.failures import ModelProblem

_TYPES = {401: "authentication_error", 403: "permission_error", 404: "not_found_error", 429: "rate_limit_error"}
# These clients repeat a 429 or a 5xx unless they are told that there is no use in it.
_LASTING = ("provider_not_configured", "insufficient_quota")


def chat_error(problem: Problem) -> ChatErrorAnswer:
    kind = _TYPES.get(problem.status, "server_error" if problem.status >= 500 else "invalid_request_error")
    code = HTTPStatus(problem.status).phrase.lower().replace(" ", "_")
    if isinstance(problem, ModelProblem):
        code = problem.code
    return ChatErrorAnswer(ChatError(problem.detail, kind, None, code, problem.outcome))


def chat_error_response(request: Request[Any, Any, Any], error: Exception) -> Response[ChatErrorAnswer]:
    problem = as_problem(request, error)
    answer, headers = chat_error(problem), dict(headers_for(problem))
    if request.method in READ_METHODS:
        answer.error.outcome = None
    if isinstance(problem, ModelProblem):
        if problem.retry_after is not None:
            headers["Retry-After"] = str(math.ceil(problem.retry_after))
        if problem.code in _LASTING:
            headers["X-Should-Retry"] = "false"
    return Response(answer, status_code=problem.status, media_type=MediaType.JSON, headers=headers)
